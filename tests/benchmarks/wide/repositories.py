"""Repos of several sizes: loading, checking and repairing them."""

from grafthost.cli import templates
from tests.benchmarks.wide.acts import COMMAND, MCP, PAGE, REST, Act, scene
from tests.benchmarks.wide.bench import code, modules, prose
from tests.support import repos
from tests.support.host import Agent


@scene("files", 20, 200, 2_000)
def repo(bench, size):
    host = bench.host
    remote = host.remote(repos.agent("return 'v1'") | modules(size))
    agent = Agent(host, remote, remote.folder.name)

    def add():
        host.post("agents", url=remote.url, name=agent.name)
        return agent.output() == "v1"

    yield Act(REST, "Add, to a first result", add, once=True)
    yield Act(REST, "A warm event", lambda: agent.output() == "v1")
    remote.commit(repos.agent("return 'v2'"))
    yield Act(REST, "The event after a push", lambda: agent.output() == "v2", once=True)
    yield Act(
        COMMAND, "`run` on its folder", lambda: "v2" in host.cli("run", remote.folder), once=True
    )


@scene("skills", 3, 30, 300)
def skills(bench, size):
    page = "---\nname: skill-{}\ndescription: {!r}\n---\n\n{}\n"
    files = {
        f"skills/skill-{n}/SKILL.md": page.format(n, prose(200), prose(3_000)) for n in range(size)
    }
    bench.provider.play("END")
    agent = bench.host.add({"instructions.md": "Be brief.", **files})
    yield Act(REST, "An event", lambda: agent.output(prose(400)) == "END")


@scene("skill repos", 2, 20)
def skill_repos(bench, size):
    function = 'def tool{}() -> str:\n    """Does a thing."""\n    return "done"'
    remotes = [bench.host.remote(repos.skill(function.format(n), f"skill{n}")) for n in range(size)]
    agent = bench.agent(
        "return len(host.tools)", skills=[f"git+file://{each.url}" for each in remotes]
    )
    yield Act(REST, "An event", lambda: agent.output() == size)


@scene("other modules", 10, 100)
def repair(bench, size):
    """A rule mends a renamed module. Its proof is the template's tests and three replays."""
    host, remote = bench.host, bench.host.remote()
    templates.copy("coded-agent", remote.folder)
    remote.commit(modules(size))
    agent = Agent(host, remote, host.post("agents", url=remote.url)["name"])
    for text in ("One", "Two", "Three"):
        agent.output(text)
    yield Act(COMMAND, "`check`", lambda: "passed" in host.cli("check", remote.url), once=True)
    remote.rename("triage.py", "labeller.py")
    yield Act(
        REST,
        "The event, to a staged patch",
        lambda: agent.run("Four") and agent.proposal(),
        once=True,
    )
    id = agent.proposal()["id"]
    yield Act(COMMAND, "`approve`", lambda: host.cli("approve", id), once=True)


@scene("lines", 200, 2_000)
def diff(bench, size):
    """No rule mends this push, so the patch reverts it."""
    bench.provider.play("I cannot mend this.")
    agent = bench.agent("return 'v1'")
    agent.output()
    agent.remote.commit(
        {"agent.py": repos.module("return 'v2'", f"raise SystemError\n{code(size)}")}
    )
    yield Act(
        REST, "The event, to a staged revert", lambda: agent.run() and agent.proposal(), once=True
    )
    id = agent.proposal()["id"]
    yield Act(PAGE, "The patch", lambda: "SystemError" in bench.page(f"/inbox/{id}"), once=True)
    yield Act(COMMAND, "`review`", lambda: "SystemError" in bench.host.cli("review", id))

    def review():
        files = [{"path": "a.py", "before": code(size), "after": code(size)}]
        return "findings" in bench.tool("review_change", files=files)

    yield Act(MCP, "`review_change`", review)
