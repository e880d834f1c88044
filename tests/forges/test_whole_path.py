"""From a breaking push to a merged pull request, through a real host."""

import httpx
import pytest

from tests.forges.hosts import host_for
from tests.support import repos
from tests.support.forge_apis import ScriptedGitHub, branches
from tests.support.host import Agent, decide, eventually

RENAME = {"agent.py": None, "renamed.py": repos.agent()["agent.py"]}


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    with ScriptedGitHub(tmp_path_factory.mktemp("github")) as server:
        yield server


@pytest.fixture(scope="module")
def host(tmp_path_factory, gitea_server, github):
    forges = [gitea_server, github]
    with host_for(tmp_path_factory.mktemp("host"), *forges) as graft:
        yield graft
    assert [each.kind for each in forges if each.token in graft.log] == []


def add(host, clone, **where):
    return Agent(host, clone, host.post("agents", url=clone.url, **where)["name"])


def status(forge, clone, commit):
    return eventually(lambda: forge.statuses(clone, commit))["graft"]


def test_a_breaking_push_is_marked_and_mended_by_a_pull_request(host, gitea_server):
    gitea = gitea_server
    clone = gitea.repo(repos.agent())
    agent = add(host, clone)
    assert agent.output() == "v1"
    assert status(gitea, clone, clone.head)[0]
    broken = clone.commit(RENAME)
    gitea.protect(clone)
    assert agent.run()["fallback"]
    passed, description = status(gitea, clone, broken)
    assert not passed
    assert "agent" in description

    proposal = agent.proposal()
    assert "main is protected" in host.cli("review", proposal["id"]).stdout
    assert (branches(clone), gitea.pulls(clone)) == ({"main": broken}, [])
    printed = host.cli("approve", proposal["id"]).stdout
    (pull,) = gitea.pulls(clone)
    assert pull.url in printed
    assert branches(clone) == {"main": broken, pull.head: proposal["commit"]}

    # Until the merge, the last good commit serves and nobody is asked again.
    assert agent.run()["fallback"]
    assert (len(agent.listed("repairs")), agent.listed("approvals", status="pending")) == (1, [])
    gitea.merge(clone)
    run = agent.run()
    assert (run["fallback"], run["commit"]) == (None, clone.head)
    assert status(gitea, clone, clone.head)[0]


def test_taking_back_a_repair_is_a_pull_request_on_an_open_branch(host, github):
    clone = github.repo(repos.agent())
    clone.commit(RENAME)
    repair = add(host, clone).proposal()
    assert decide(host, repair).json()["link"] is None
    link = decide(host, host.post(f"approvals/{repair['id']}/revert")).json()["link"]
    (pull,) = github.pulls(clone)
    assert (pull.url, clone.head) == (link, repair["commit"])
    assert "staged this revert" in pull.body


def test_parked_events_run_once_the_pull_request_is_merged(host, gitea_server):
    clone = gitea_server.repo(repos.agent())
    clone.commit(RENAME)
    gitea_server.protect(clone)
    agent = add(host, clone)
    run = agent.run()
    assert decide(host, agent.proposal()).status_code == 200
    assert host.get(f"runs/{run['id']}")["status"] == run["status"] == "parked"
    gitea_server.merge(clone, "squash")
    eventually(lambda: host.get(f"runs/{run['id']}")["status"] == "succeeded")


def test_a_tag_stays_where_it_is_and_the_default_branch_is_asked(host, gitea_server):
    clone = gitea_server.repo(repos.agent())
    tagged = clone.commit(RENAME)
    clone.git("push", "origin", "HEAD:refs/tags/v1")
    newer = clone.commit({"README.md": "Later work"})
    proposal = add(host, clone, ref="v1").proposal()
    assert not status(gitea_server, clone, tagged)[0]
    assert decide(host, proposal).status_code == 200
    (pull,) = gitea_server.pulls(clone)
    assert (pull.target, branches(clone)) == (
        "main",
        {"main": newer, pull.head: proposal["commit"]},
    )
    assert clone.git("ls-remote", "origin", "refs/tags/v1").startswith(tagged)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_host_killed_as_it_opens_the_pull_request_leaves_one(host, github, monkeypatch, moment):
    clone = github.repo(repos.agent())
    clone.commit(RENAME)
    github.protect(clone)
    proposal = add(host, clone).proposal()

    def kill(method, path):
        if method == "POST" and path.endswith("/pulls"):
            host.process.kill()
            return 502, {}, b""
        return None

    with monkeypatch.context() as killing, pytest.raises(httpx.TransportError):
        killing.setattr(github, moment, kill)
        decide(host, proposal)
    host.stop(kill=True)
    assert len(github.pulls(clone)) == (moment == "after")
    host.start()
    url = eventually(lambda: host.get(f"approvals/{proposal['id']}")["link"])
    assert ([each.url for each in github.pulls(clone)], len(branches(clone))) == ([url], 2)
