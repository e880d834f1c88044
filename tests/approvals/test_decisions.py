"""Nothing unapproved runs or ships."""

import json
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tests.support import repos
from tests.support.host import Agent, Graft, decide, eventually, message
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
    assert "not published" in graft.cli("approve", proposal["id"], expect=1).stderr
    assert (agent.remote.head, agent.run()["status"]) == (proposal["base"], "parked")
    assert "approved but not pushed" in graft.cli("review").stdout
    hook.unlink()
    graft.cli("retry", proposal["id"])
    assert agent.remote.head == proposal["commit"]


def test_approving_one_patch_pushes_no_other(graft, agent):
    twin = Agent(
        graft,
        agent.remote,
        graft.post("agents", url=agent.remote.url, name=f"{agent.name}-2")["name"],
    )
    first, second = agent.proposal(), twin.proposal()
    decide(graft, second)
    assert agent.remote.head == second["commit"]
    eventually(lambda: graft.get(f"approvals/{first['id']}")["status"] == "superseded")


def test_a_patch_is_rebased_and_asked_again_when_the_branch_moves_but_stays_broken(graft, agent):
    old = agent.proposal()
    theirs = agent.remote.commit({"pyproject.toml": "# A note\n" + repos.manifest()})
    assert decide(graft, old).status_code == 409
    new = agent.proposal()
    assert (new["base"], new["explanation"], agent.remote.head) == (
        theirs,
        f"Rebased from {old['id']}.",
        theirs,
    )
    assert decide(graft, new, digest=old["digest"]).status_code == 409
    assert (decide(graft, new).status_code, agent.output()) == (200, "v1")


@pytest.mark.parametrize(
    ("choice", "statuses"), [("newest", ["aborted", "succeeded"]), ("none", ["aborted"] * 2)]
)
def test_the_reviewer_chooses_which_parked_events_run(graft, agent, choice, statuses):
    parked = [agent.run(text) for text in ("first", "second")]
    choosing = "approve", agent.proposal()["id"], "--parked", choice
    assert "no event is dropped unseen" in graft.cli(*choosing, expect=2).stderr
    shown = graft.cli("review", agent.proposal()["id"]).stdout
    assert all(words in shown for words in ("which is down", "old: first", "old: second"))
    unseen = agent.run("third")
    graft.cli(*choosing)
    assert graft.get(f"runs/{unseen['id']}", wait=True)["status"] == "succeeded"
    assert [graft.get(f"runs/{run['id']}", wait=True)["status"] for run in parked] == statuses


def test_a_decision_is_signed(graft, agent):
    proposal = agent.proposal()
    with graft.client(graft.post("tokens", name="rae", role="reviewer")["token"]) as reviewer:
        signed = reviewer.post(
            f"/api/approvals/{proposal['id']}/approve", json={"digest": proposal["digest"]}
        ).json()["signed"]
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed["public_key"]))
    key.verify(bytes.fromhex(signed["signature"]), signed["statement"].encode())
    expected = {name: proposal[name] for name in ("digest", "base", "commit")} | {
        "reviewer": "rae",
        "status": "approved",
    }
    assert json.loads(signed["statement"]).items() >= expected.items()


def test_an_approval_written_straight_into_the_database_pushes_nothing(graft, agent):
    proposal = agent.proposal()
    with closing(sqlite3.connect(graft.home / "graft.db", timeout=30)) as database, database:
        database.execute(
            "UPDATE approvals SET status = 'approved', delivery = 'due' WHERE id = ?",
            [proposal["id"]],
        )
    assert "signed" in eventually(lambda: graft.get(f"approvals/{proposal['id']}")["error"])
    assert agent.remote.head == proposal["base"]


def test_a_patch_can_be_checked_out_before_it_is_approved(graft, agent, tmp_path):
    need("git")
    proposal = agent.proposal()
    subprocess.run(["git", "clone", "-q", agent.remote.url, tmp_path / "clone"], check=True)
    line = graft.cli("review", proposal["id"], "--bundle", tmp_path / "my fix").stdout.partition(
        ": "
    )[2]
    subprocess.run(line, shell=True, cwd=tmp_path / "clone", check=True, capture_output=True)
    assert (tmp_path / "clone/.git/HEAD").read_text().strip() == proposal["commit"]


def test_a_published_repair_can_be_reverted_and_is_then_not_proposed_again(graft, agent):
    proposal = agent.proposal()
    graft.cli("revert", proposal["id"], expect=1)
    decide(graft, proposal)
    assert "DOES NOT LOAD" in graft.cli("revert", proposal["id"]).stdout
    revert = agent.request()
    assert (revert["is_revert"], '+main = "agent"' in revert["diff"], agent.remote.head) == (
        True,
        True,
        proposal["commit"],
    )
    decide(graft, revert)
    assert agent.remote.head == revert["commit"]
    agent.repair()
    assert proposal["summary"] not in [
        each["summary"] for each in agent.listed("approvals", status="pending")
    ]


def test_a_host_killed_between_approval_and_push_pushes_when_it_is_back(tmp_path):
    need("git")
    with Graft(tmp_path).without_docker() as graft:
        agent = graft.add(repos.agent())
        agent.remote.rename("agent.py", "moved.py")
        agent.run()
        proposal = agent.proposal()
        script = f"#!/bin/sh\nrm $0\nkill -9 {graft.process.pid}\nexit 1\n"
        (
            repos.write(Path(agent.remote.url), {"hooks/pre-receive": script}) / "hooks/pre-receive"
        ).chmod(0o755)
        with pytest.raises(httpx.TransportError):
            decide(graft, proposal)
        graft.stop(kill=True)
        assert agent.remote.head == proposal["base"]
        graft.start()
        eventually(lambda: graft.get(f"approvals/{proposal['id']}")["delivery"] == "done")
        assert agent.remote.head == proposal["commit"]


def test_parked_events_are_kept_when_nothing_is_published(graft, agent):
    parked, proposal = agent.run(), agent.proposal()
    agent.remote.commit({"README.md": "Moved."})
    assert decide(graft, proposal, parked="none").status_code == 400  # it would drop them unseen
    assert decide(graft, proposal, parked="none", events=[]).status_code == 409
    assert graft.get(f"runs/{parked['id']}")["status"] == "parked"
