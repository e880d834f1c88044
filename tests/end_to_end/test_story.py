"""Webhook, result, breaking push, repair, approval, push: against a real host and a real engine."""

import json
from contextlib import closing

import docker
import pytest

from grafthost.cli import templates
from tests.support.host import Agent, deliver, eventually
from tests.support.models import KEY, call
from tests.support.services import need


@pytest.fixture
def triage(graft):
    need("docker")
    remote = graft.remote()
    templates.copy("coded-agent", remote.folder)
    remote.push("Start")
    graft.cli("add", remote.url, "--name", name := remote.folder.name)
    return Agent(graft, remote, name)


def open_issue(agent, hook, number):
    accepted = deliver(
        agent.graft, hook, {"action": "opened", "issue": {"number": number, "title": "Crash"}}
    )
    assert accepted.status_code == 202
    return agent.graft.get(f"runs/{accepted.json()['run']}", wait=True)


def tell(agent, breaking_push):
    graft, hook, good = agent.graft, agent.hook(), agent.remote.head
    run = open_issue(agent, hook, 1)
    assert (run["output"], run["commit"], run["fallback"]) == ({"label": "bug"}, good, None)

    broken = breaking_push()
    for number in (2, 3, 4):
        run = open_issue(agent, hook, number)
        assert (run["output"], run["commit"]) == ({"label": "bug"}, good)
        assert broken[:10] in run["fallback"]

    proposal = agent.proposal()
    assert len(agent.listed("repairs")) == 1
    assert (proposal["kind"], proposal["sandbox"], proposal["base"]) == ("patch", "docker", broken)
    assert proposal["evidence"]["tests"]["summary"] == "4 passed"
    assert proposal["id"] in graft.cli("review").stdout
    assert proposal["diff"].strip() in graft.cli("review", proposal["id"]).stdout
    assert not agent.remote.holds(proposal["commit"])
    assert open_issue(agent, hook, 5)["commit"] == good

    graft.cli("approve", proposal["id"])
    assert agent.remote.head == proposal["commit"]
    run = open_issue(agent, hook, 6)
    assert (run["output"], run["commit"], run["fallback"]) == (
        {"label": "bug"},
        proposal["commit"],
        None,
    )
    return proposal


def test_repaired_by_rule(triage, provider):
    provider.play("Bug")

    def breaking_push():
        return triage.remote.rename("triage.py", "labeller.py")

    proposal = tell(triage, breaking_push)
    assert proposal["proposed_by"] == "the rule renamed_entry_point"
    changed = [line for line in proposal["diff"].splitlines()[4:] if line[:1] in ("+", "-")]
    assert changed == ['-triage = "triage"', '+triage = "labeller"']
    assert all(request["messages"][0]["role"] == "user" for request in provider.requests)


def test_repaired_by_a_model(triage, provider):
    home, containers = str(triage.graft.home), []
    steps = [
        call("run", command="id -u; ls -a; env"),
        call("edit_file", path="triage.py", old="import plugy", new="import pluggy"),
        "The import was misspelt.",
    ]

    def script(request):
        if request["messages"][0]["role"] == "user":
            return "Bug"
        with closing(docker.from_env()) as engine:
            containers.extend(
                each.attrs
                for each in engine.containers.list(
                    filters={"label": f"grafthost.home={home}"}, ignore_removed=True
                )
            )
        return steps[len(request["messages"]) // 2 - 1]

    def breaking_push():
        triage.remote.replace("triage.py", "import pluggy", "import plugy")
        return triage.remote.push("Tidy")

    provider.script = script
    proposal = tell(triage, breaking_push)
    assert (proposal["proposed_by"], proposal["explanation"]) == ("the model balanced", steps[-1])
    assert "+import pluggy" in proposal["diff"]

    messages = max((request["messages"] for request in provider.requests), key=len)
    assert "No module named 'plugy'" in messages[1]["content"]
    assert "+import plugy" in messages[1]["content"]
    inside = messages[3]["content"].splitlines()
    assert inside[0] != "0"
    assert "triage.py" in inside
    assert ".git" not in inside
    assert KEY not in json.dumps(messages)
    settings = containers[0]["HostConfig"]
    assert (settings["NetworkMode"], settings["ReadonlyRootfs"], settings["CapDrop"]) == (
        "none",
        True,
        ["ALL"],
    )
    assert min(settings["Memory"], settings["NanoCpus"], settings["PidsLimit"]) > 0
    with closing(docker.from_env()) as engine:
        eventually(
            lambda: not engine.containers.list(all=True, filters={"id": containers[0]["Id"]})
        )
