"""mini-swe-agent, as its makers publish it, works through the door."""

import shlex

from tests.support.goals import REPO, go_on, proposal, start, task, work_for
from tests.support.models import KEY, call


def test_mini_swe_agent_does_a_task(graft, provider):
    writes = [f"printf %s {shlex.quote(text)} > {path}" for path, text in work_for("one").items()]
    commands = [
        *writes,
        "pytest -q; echo $OPENAI_API_KEY",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]
    provider.play(*(call("bash", command=each) for each in commands))
    run = start(graft, graft.remote(REPO), tasks=[task("one")], worker="mini-swe-agent")
    step = go_on(graft, run)["steps"][0]
    assert step["status"] == "succeeded", graft.get(f"runs/{step['run']}")["log"]
    assert "+def one():" in proposal(graft, run)["diff"]

    assert step["usage"]["calls"] == len(provider.requests) == len(commands)
    told = str(provider.requests[-1]["messages"])
    assert ("Add one." in told, "2 passed" in told, KEY in told) == (True, True, False)
