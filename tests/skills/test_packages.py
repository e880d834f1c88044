"""Skills that are Python packages."""

from tests.support import repos


def test_every_broken_package_is_named_and_the_last_good_release_serves(bare_graft):
    names = ["hooks", "sound", "imports"]
    skills = [bare_graft.remote(repos.skill(f"def {name}_tool(): ...", name)) for name in names]
    agent = bare_graft.add(
        repos.agent("return len(host.tools)", skills=[f"git+file://{each.url}" for each in skills])
    )
    assert agent.output() == 3

    skills[0].replace("hooks.py", "graft_tools", "graft_tool")
    skills[0].push("Misspell")
    skills[2].commit({"imports.py": "\nimport gone"})
    run = agent.run()
    assert run["output"] == 3
    assert "the skill hooks: hooks has the unknown hook graft_tool" in run["fallback"]
    assert "No module named 'gone' (at imports/imports.py:2)" in run["fallback"]
    assert "sound" not in run["fallback"]
    assert agent.repair()["status"] != "working"
