"""Runs that are made of other runs: workflows, goals and evals."""

from tests.benchmarks.wide.acts import COMMAND, PAGE, REST, Act, scene
from tests.benchmarks.wide.bench import modules, prose
from tests.support import goals, repos

STEP = '[steps.s{0}]\nkind = "model"\nprompt = "{0}: {{{{event.text}}}}"\nneeds = {1}\n'


@scene("steps", 4, 40)
def workflow(bench, size):
    bench.provider.play("END")
    host, steps = bench.host, range(size)
    chain = "".join(STEP.format(n, [f"s{n - 1}"] if n else []) for n in steps)
    in_turn = host.add({"workflow.toml": chain})
    at_once = host.add({"workflow.toml": "".join(STEP.format(n, []) for n in steps)})
    yield Act(REST, "In turn", lambda: in_turn.output(prose(400)) == "END")
    yield Act(REST, "At once", lambda: len(at_once.output(prose(400))) == size)
    id = at_once.run(prose(400))["id"]
    yield Act(REST, "Its progress", lambda: len(host.get(f"runs/{id}/progress")["steps"]) == size)
    yield Act(PAGE, "The run", lambda: "END" in bench.page(f"/runs/{id}"))


@scene("other modules", 20, 200)
def goal(bench, size):
    host, remote = bench.host, bench.host.remote(goals.REPO | modules(size))
    bench.provider.script = goals.Crew([goals.task("one")])
    started = []

    def plan():
        started.append(goals.start(host, remote))
        return goals.settled(host, *started)["outcome"] == "awaiting_plan"

    def work():
        return goals.go_on(host, *started)["outcome"] == "proposed"

    yield Act(REST, "To its plan", plan, once=True)
    yield Act(REST, "One task, to a staged patch", work, once=True)


@scene("cases", 3, 30)
def evals(bench, size):
    bench.provider.play("END")
    case = '[[case]]\nname = "case {}"\ntext = {!r}\nexpect.output = "END"\n'
    cases = {"evals/all.toml": "".join(case.format(n, prose(400)) for n in range(size))}
    name = bench.host.add(repos.agent("return host.ask(event.text)") | cases).name
    yield Act(COMMAND, "`eval`", lambda: str(size) in bench.host.cli("eval", name), once=True)
