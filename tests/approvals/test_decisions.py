"""Nothing unapproved runs or ships."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import repos
from tests.support.host import Agent, decide, message
from tests.support.services import need


@pytest.fixture
def graft(bare_graft):
    return bare_graft


@pytest.fixture
def agent(graft):
    """Broken from the start, with a patch on its way."""
    remote = graft.remote(repos.agent())
    remote.rename("agent.py", "moved.py")
    remote.commit({"README.md": "A later commit."})
    return Agent(graft, remote, graft.post("agents", url=remote.url)["name"])


def test_approval_pushes_that_commit_and_runs_the_parked_events(graft, agent):
    proposal, parked = agent.proposal(), agent.run()
    assert parked["status"] == "parked"
    approved = decide(graft, proposal, comment="Fine").json()
    assert (approved["status"], approved["delivery"], approved["comment"]) == (
        "approved",
        "done",
        "Fine",
    )
    run = graft.get(f"runs/{parked['id']}", wait=True)
    assert (run["output"], run["commit"], agent.remote.head) == (
        "v1",
        proposal["commit"],
        proposal["commit"],
    )


def test_a_rejected_patch_never_runs_ships_or_returns(graft, agent):
    proposal = agent.proposal()
    graft.cli("reject", proposal["id"])
    assert decide(graft, proposal).status_code == 409
    assert agent.run()["status"] == "parked"
    assert (agent.remote.holds(proposal["commit"]), len(agent.listed("repairs"))) == (False, 1)


def test_a_stale_digest_decides_nothing(graft, agent):
    proposal = agent.proposal()
    assert decide(graft, proposal, digest="0" * 64).status_code == 409
    assert agent.proposal()["status"] == "pending"


def test_the_first_of_many_decisions_wins(graft, agent):
    proposal = agent.proposal()
    with ThreadPoolExecutor(8) as reviewers:
        answers = list(
            reviewers.map(
                lambda verdict: decide(graft, proposal, verdict), ["reject", "approve"] * 4
            )
        )
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    assert (agent.remote.head == proposal["commit"]) == (agent.proposal()["status"] == "approved")


@pytest.mark.parametrize("noticed", [True, False])
def test_a_branch_that_has_moved_is_left_alone(graft, agent, noticed):
    proposal = agent.proposal()
    theirs = agent.remote.commit({"pyproject.toml": repos.manifest("moved", name="theirs")})
    if noticed:
        assert agent.output() == "v1"
    answer = decide(graft, proposal)
    assert (answer.status_code, "moved on" in message(answer)) == (409, True)
    assert agent.remote.head == theirs
    assert graft.get(f"approvals/{proposal['id']}")["status"] == "superseded"


def test_a_refused_push_is_an_error_and_can_be_retried(graft, agent):
    need("git")
    proposal = agent.proposal()
    hook = (
        repos.write(Path(agent.remote.url), {"hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
        / "hooks/pre-receive"
    )
    hook.chmod(0o755)
    assert "nothing was pushed" in graft.cli("approve", proposal["id"], expect=1).stderr
    assert (agent.remote.head, agent.run()["status"]) == (proposal["base"], "parked")
    assert "approved but not pushed" in graft.cli("review").stdout
    hook.unlink()
    graft.cli("retry", proposal["id"])
    assert agent.remote.head == proposal["commit"]
