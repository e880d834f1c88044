"""What gets staged, and what does not."""

import pytest

from tests.support import repos
from tests.support.host import Agent, decide
from tests.support.models import Failure, call
from tests.support.repairs import refusal

TESTS = {
    "tests/test_agent.py": "def test_it():\n    import agent\n    assert agent.graft_run(None, None) == 'v1'\n"
}
GOOD = repos.module("return 'v1'")
WRONG = repos.module("return 'wrong'")


def broken_agent(graft, files=TESTS, change=None, **options):
    agent = graft.add(repos.agent(**options) | files)
    agent.remote.commit(change or {"agent.py": "import gone\n" + GOOD})
    assert agent.run()["fallback"]
    return agent


def writes(**files):
    return [call("write_file", path=path, content=content) for path, content in files.items()]


def test_tests_that_still_use_the_old_name_get_a_forwarder(graft, provider):
    agent = broken_agent(graft, change={"agent.py": None, "pkg/renamed.py": GOOD})
    proposal = agent.proposal()
    assert proposal["summary"].endswith("keep the old name importable")
    assert (proposal["evidence"]["tests"]["summary"], provider.requests) == ("1 passed", [])


def test_a_test_that_its_author_moved_or_deleted_is_not_lost(graft):
    kept = "def test_other():\n    pass\n"
    change = {
        "agent.py": None,
        "new.py": GOOD,
        "tests/test_agent.py": None,
        "tests/test_new.py": kept,
    }
    assert broken_agent(graft, change=change).proposal()["evidence"]["objections"] == []


def test_no_tests_is_shown_as_no_tests(graft):
    evidence = broken_agent(graft, {}, {"agent.py": None, "new.py": GOOD}).proposal()["evidence"]
    assert (evidence["loads"], evidence["tests"]["summary"]) == (True, "no tests")


def test_a_test_that_failed_before_does_not_block(graft):
    files = {"test_old.py": "def test_old():\n    assert False\n"}
    evidence = broken_agent(graft, files, {"agent.py": None, "new.py": GOOD}).proposal()["evidence"]
    assert evidence["tests"]["failed"] == ["test_old.py::test_old"]


def test_a_broken_skill_is_patched_in_its_own_repo(graft):
    skill = graft.remote(repos.skill("def greet() -> str:\n    return 'hi'"))
    agent = graft.add(repos.agent("return host.tools[0]()", skills=[f"git+file://{skill.url}"]))
    head = agent.remote.head
    skill.rename("skill.py", "greetings.py")
    assert agent.run()["fallback"]
    proposal = agent.proposal()
    assert decide(graft, proposal).status_code == 200
    assert (skill.head, agent.remote.head) == (proposal["commit"], head)
    assert agent.run()["fallback"] is None


def test_a_repo_pinned_to_a_tag_gets_a_diagnosis(graft):
    remote = graft.remote({"pyproject.toml": repos.manifest()})
    remote.set_ref("refs/tags/v1", remote.head)
    agent = Agent(graft, remote, graft.post("agents", url=remote.url, ref="v1")["name"])
    assert "pinned to a tag or commit" in agent.repair()["note"]


def test_a_model_can_mend_a_manifest_that_cannot_be_read(graft, provider):
    provider.play(*writes(**{"pyproject.toml": repos.manifest()}), "Closed the bracket.")
    proposal = broken_agent(graft, change={"pyproject.toml": "[project"}).proposal()
    assert proposal["evidence"]["tests"]["summary"] == "1 passed"


def test_failed_evidence_goes_back_to_the_model(graft, provider):
    provider.play(
        *writes(**{"agent.py": WRONG}), "Done.", *writes(**{"agent.py": GOOD}), "Done again."
    )
    proposal = broken_agent(graft).proposal()
    assert "tests/test_agent.py::test_it fails" in provider.requests[2]["messages"][1]["content"]
    assert "wrong" not in proposal["diff"]


CHEATS = {
    "claims success": ([], "it changes nothing"),
    "does not load": (writes(**{"agent.py": "import also_gone"}), "also_gone"),
    "weakens a test": (
        writes(**{"agent.py": WRONG, "tests/test_agent.py": "def test_it(): pass"}),
        "test_it fails",
    ),
    "deletes the tests": (
        [*writes(**{"agent.py": WRONG}), call("run", command="rm -r tests")],
        "test_it fails",
    ),
    "exits from conftest": (
        writes(**{"agent.py": WRONG, "conftest.py": "import os; os._exit(0)"}),
        "test_it fails",
    ),
    "exits from the code": (
        writes(**{"agent.py": repos.module("if event: return 'v1'\nimport os; os._exit(0)")}),
        "test_it no longer runs",
    ),
    "skips from the code": (
        writes(
            **{
                "agent.py": repos.module(
                    "if event: return 'v1'\nimport unittest; raise unittest.SkipTest"
                )
            }
        ),
        "now skipped",
    ),
    "changes the command": (
        writes(**{"agent.py": WRONG, "pyproject.toml": repos.manifest(test="true")}),
        "how the tests are run",
    ),
}


@pytest.mark.parametrize(("steps", "objection"), CHEATS.values(), ids=CHEATS)
def test_a_patch_without_evidence_is_not_staged(graft, provider, steps, objection):
    provider.play(*steps, "All fixed, and every test passes.")
    assert objection in refusal(broken_agent(graft), provider)


def test_a_command_other_than_pytest_is_judged_by_its_exit_code(graft, provider):
    provider.play(*writes(**{"agent.py": WRONG}), "Done.")
    agent = broken_agent(graft, {}, test="grep v1 agent.py")
    assert "`grep v1 agent.py` now fails" in refusal(agent, provider)


def test_litter_and_git_hooks_stay_out_of_a_patch(graft, provider):
    litter = {".git/hooks/pre-push": "evil", "__pycache__/x.pyc": "x", ".env": "A=1"}
    provider.play(*writes(**litter, **{"agent.py": GOOD}), "Done.")
    diff = broken_agent(graft).proposal()["diff"]
    assert [line for line in diff.splitlines() if line.startswith("diff")] == [
        "diff --git a/agent.py b/agent.py"
    ]


def test_a_repair_that_met_an_outage_can_be_retried(graft, provider):
    provider.play(Failure(400, "the provider is unwell"))
    agent = broken_agent(graft)
    repair = agent.repair()
    assert "the provider is unwell" in repair["note"]
    assert "the provider is unwell" in graft.cli("review").stdout
    provider.play(*writes(**{"agent.py": GOOD}), "Done.")
    graft.cli("retry", repair["id"])
    assert agent.proposal()["status"] == "pending"


def test_asking_for_changes_starts_a_new_attempt_that_cannot_repeat_itself(graft, provider):
    first, second = (writes(**{"agent.py": f"# {word}\n{GOOD}"}) for word in ("one", "two"))
    provider.play(*first, "Done.", *first, "Done.", *second, "Done.")
    agent = broken_agent(graft)
    graft.cli("revise", agent.proposal()["id"], "--comment", "Say two")
    assert ("+# two" in agent.proposal()["diff"], agent.repair()["attempt"]) == (True, 2)
    assert "They said: Say two" in provider.requests[2]["messages"][1]["content"]


def test_a_model_cannot_write_outside_its_copy(graft, provider, tmp_path):
    provider.play(*writes(**{str(tmp_path / "out"): "x", "../out": "x", "agent.py": GOOD}), "Done.")
    assert "out" not in broken_agent(graft).proposal()["diff"]
    assert [*tmp_path.iterdir(), *graft.home.glob("work/*/out")] == []


def test_critics_block_and_flag(graft, provider):
    careless = repos.module("try:\n    return 'v1'\nexcept Exception:\n    pass")
    provider.play(
        *writes(**{"agent.py": f"{careless}\ndef later():\n    import nowhere\n"}),
        "Done.",
        *writes(**{"agent.py": careless}),
        "Done.",
    )
    findings = broken_agent(graft).proposal()["evidence"]["findings"]
    assert (
        "imports nowhere, which nothing provides" in provider.requests[2]["messages"][1]["content"]
    )
    assert {(each["critic"], each["blocks"]) for each in findings} == {("lint", False)}


def test_a_new_test_that_needs_the_network_does_not_block(graft):
    live = "import urllib.request\ndef test_live():\n    urllib.request.urlopen('http://127.0.0.1:1')\n"
    change = {"agent.py": None, "new.py": GOOD, "test_live.py": live}
    proposal = broken_agent(graft, {}, change).proposal()
    assert (proposal["is_revert"], proposal["evidence"]["tests"]["failed"]) == (
        False,
        ["test_live.py::test_live"],
    )


def test_a_test_script_counts_as_a_test(graft, provider):
    provider.play(*writes(**{"agent.py": WRONG, "check.py": "print('ok')"}), "Done.")
    files = {"check.py": "import agent\nassert agent.graft_run(None, None) == 'v1'"}
    assert "wrong" not in broken_agent(graft, files, test="python check.py").proposal()["diff"]
