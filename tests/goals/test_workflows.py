"""Workflows on a real host, with a scripted model."""

import json

import pytest

from tests.support import repos
from tests.support.goals import REPO, Crew, awaited, ended, go_on, settled
from tests.support.host import Graft, decide, eventually

SIX_KINDS = """
output = { label = "{{steps.sort.label}}", shouts = "{{steps.shout}}", patch = "{{steps.merge.approval}}" }

[steps.sort]
kind = "model"
prompt = "Sort: {{event.text}}"
json_schema = { type = "object", required = ["label"] }

[steps.words]
kind = "command"
run = 'for word in $TEXT; do echo "$word"; done; echo "$TEXT" > SEEN'
env = { TEXT = "{{event.text}}" }
gives = "lines"

[steps.shout]
kind = "agent"
agent = "SHOUTER"
each = "{{steps.words}}"
text = "{{item}}"

[steps.leave]
kind = "approval"
summary = "Work on this {{steps.sort.label}}?"

[steps.one]
kind = "agent"
text = "Add one."
check = "pytest tests/test_one.py"
needs = ["leave"]

[steps.judged]
kind = "evaluator"
check = "pytest"
rubric = "It says what was done."
text = "{{steps.one.account}}"

[steps.merge]
kind = "git"
needs = ["judged", "words"]
propose = "Mend the {{steps.sort.label}}"

[steps.never]
kind = "model"
prompt = "Unasked"
when = "{{event.payload.urgent}}"

[steps.nor_this]
kind = "approval"
summary = "{{steps.never}}"
"""


def workflow(graft, text, files=None):
    return graft.add({"workflow.toml": text, **(files or {})})


def statuses(progress):
    return {each["name"]: each["status"] for each in progress["steps"]}


@pytest.fixture
def on_postgres(tmp_path, postgres_url, provider):
    models = [provider.deployment("balanced")]
    with Graft(tmp_path, database_url=postgres_url, model_list=models) as graft:
        yield graft


def test_six_kinds_of_step_each_start_when_their_own_needs_end(on_postgres, provider):
    graft = on_postgres
    shouter, crew = graft.add(repos.agent("return event.text.upper()")), Crew()

    def script(request):
        first = request["messages"][0]["content"]
        if "Your role: judge" in first:
            return json.dumps({"reason": "It does.", "passed": "I did one." in str(request)})
        return json.dumps({"label": "bug"}) if first.startswith("Sort") else crew(request)

    provider.script = script
    agent = workflow(graft, SIX_KINDS.replace("SHOUTER", shouter.name), REPO)
    assert f"--agent {shouter.name}" in agent.run("x")["error"]
    assert provider.requests == []
    agent.grant(agents=[shouter.name])

    run = agent.start("$(id) {{event.id}}")
    progress = settled(graft, run)
    assert (progress["outcome"], progress["status"]) == ("awaiting_approval", "waiting")
    assert statuses(progress) == {
        **dict.fromkeys(["sort", "words", "shout"], "succeeded"),
        "leave": "waiting",
        **dict.fromkeys(["one", "judged", "merge"], "pending"),
        **dict.fromkeys(["never", "nor_this"], "skipped"),
    }
    assert awaited(graft, run)["summary"] == "Work on this bug?"
    assert go_on(graft, run)["outcome"] == "done", ended(graft, run)["error"]

    output = ended(graft, run)["output"]
    assert (output["label"], output["shouts"]) == ("bug", ["$(ID)", "{{EVENT.ID}}"])
    patch = graft.get(f"approvals/{output['patch']}")
    assert patch["summary"] == "Mend the bug"
    assert all(each in patch["diff"] for each in ("+$(id) {{event.id}}", "sums/one.py"))
    assert len(agent.listed("runs")) == 2
    step = progress["steps"][0]["run"]
    assert graft.api.post(f"/api/runs/{step}/retry").status_code == 409


TWO_GATES = """
[steps]
left = { kind = "approval", summary = "left" }
right = { kind = "approval", summary = "right" }
after = { kind = "model", prompt = "{{event.payload.word}}", needs = ["left"] }
"""


def test_one_decision_moves_its_own_branch_and_a_rejection_ends_all(graft):
    agent = workflow(graft, TWO_GATES)
    assert "there is no event.payload.word" in agent.run()["error"]
    run = agent.start(payload={"word": "Hi"})
    assert len(settled(graft, run)["awaits"]) == 2
    gates = {each["summary"]: each for each in agent.listed("approvals", status="pending")}
    decide(graft, gates["left"]).raise_for_status()
    progress = eventually(lambda: (found := settled(graft, run))["awaits"][1:] == [] and found)
    assert statuses(progress) == {"left": "succeeded", "right": "waiting", "after": "succeeded"}
    assert go_on(graft, run, "reject")["outcome"] == "rejected"
    assert ended(graft, run)["attempt"] <= 4  # it woke only for news
    assert ended(graft, run)["usage"]["calls"] == 1


def test_an_abort_reaches_every_step(graft):
    agent = workflow(graft, TWO_GATES)
    run = agent.start(payload={"word": "Hi"})
    settled(graft, run)
    graft.post(f"runs/{run['id']}/abort")
    assert list(statuses(settled(graft, run)).values()) == ["aborted", "aborted", "pending"]
    assert agent.listed("approvals", status="pending") == []


def test_a_step_expands_to_a_limit(graft, provider):
    again = {"kind": "model", "prompt": "More", "expands": True}
    agent = workflow(graft, '[steps.top]\nkind = "model"\nprompt = "Plan"\nexpands = true')
    provider.play(json.dumps({"steps": {"inner": {"kind": "model", "prompt": "Hi"}}}), "Hello")
    assert agent.output() == "Hello"
    provider.play(json.dumps({"steps": {"inner": again}}))
    assert "top/inner/inner/inner may not expand: goals.depth is 3" in agent.run()["error"]


def test_a_broken_graph_leaves_the_last_good_one_serving(bare_graft):
    agent = workflow(bare_graft, '[steps.say]\nkind = "command"\nrun = "echo hi"')
    assert agent.output() == "hi"
    agent.remote.commit(
        {"workflow.toml": '[steps.say]\nkind = "command"\nrun = "x"\nneeds = ["say"]'}
    )
    run = agent.run()
    assert (run["output"], "there is a cycle: say needs say" in run["fallback"]) == ("hi", True)


@pytest.mark.parametrize("field", ["agent", "worker"])
def test_check_finds_unknown_names_and_runs_no_step(graft, provider, tmp_path, field):
    text = f'[steps.a]\nkind = "agent"\n{field} = "nobody"\ncheck = "pytest"'
    done = graft.cli("check", repos.write(tmp_path, {"workflow.toml": text}), expect=1)
    assert f"unknown {field} 'nobody'" in done.stdout + done.stderr
    assert provider.requests == []
