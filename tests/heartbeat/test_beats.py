"""Two hosts on one database. Each test has a team of its own."""

import json
import time

import pytest

from tests.support import repos
from tests.support.cluster import hosts_on
from tests.support.forge_apis import ScriptedGitHub
from tests.support.host import Graft, decide, eventually
from tests.support.models import Failure
from tests.support.outside import Service

SECRET = "a-value-that-no-brief-may-hold"


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    with ScriptedGitHub(tmp_path_factory.mktemp("github")) as server:
        server.shop = server.repo(repos.agent())
        yield server


@pytest.fixture(scope="module")
def receiver():
    with Service() as service:
        yield service


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, postgres, provider_server, github, receiver):
    shop, reminder = github.shop.url, {"note": "Renew the token"}
    watched = [
        {"repo": shop, "note": "Our shop"},
        {"repo": shop, "labels": ["bug"]},
        {"repo": f"{github.url}/acme/gone.git"},
        {"agent": "nobody"},
        reminder | {"due": "2999-01-01"},
    ]
    git = {"tokens": {github.url: "os.environ/FORGE_TOKEN"}}
    teams = {
        "timed": {
            "heartbeat": {"cron": "* * * * * *", "model": "", "watch": [reminder]},
            "policy": {"alerts": {"webhook": receiver.url}},
        },
        "unlucky": {"heartbeat": {"watch": [reminder], "repeat_hours": 1e-9}},
        "watchful": {"heartbeat": {"watch": watched}, "git": git},
    }
    settings = {
        "model_list": [provider_server.deployment("balanced")],
        "router_settings": {"num_retries": 0},
        "forges": [{"kind": "github", "url": github.url}],
        "heartbeat": {"watch": [{"agent": "shaky", "quiet_hours": 1e-9}]},
        "teams": teams,
    }
    folder = tmp_path_factory.mktemp("hosts")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORGE_TOKEN", github.token)
        with hosts_on(folder, postgres.new_database(), 2, **settings) as hosts:
            yield hosts


def call(host, method, path, team):
    return host.api.request(method, f"/api/{path}", headers={"graft-team": team}).json()


def briefs(host, team):
    listed = call(host, "GET", "alerts", team)["items"]
    return [each["message"] for each in listed if each["kind"] == "heartbeat"]


def reflection(*goals):
    suggested = [{"repo": repo, "text": text} for repo, text in goals]
    return json.dumps({"brief": "Look at shaky.\x1b[2J", "goals": suggested})


def test_a_team_with_nothing_flagged_spends_and_sends_nothing(hosts, provider):
    printed = hosts[0].cli("--team", "calm", "heartbeat", "--send").stdout
    assert "Nothing is flagged" in printed
    assert (provider.requests, briefs(hosts[0], "calm")) == ([], [])


def test_a_cluster_sends_one_brief_however_often_it_beats(hosts, receiver):
    eventually(lambda: receiver.writes)
    time.sleep(2.5)
    (sent,) = map(json.loads, receiver.writes)
    assert sent["type"] == "graft.heartbeat"
    assert sent["data"]["message"].startswith("- Renew the token\n")
    assert call(hosts[1], "GET", "heartbeat", "timed")["next_at"]


def test_new_flags_get_one_reflection_whose_goals_wait_for_a_person(hosts, provider):
    host, other = hosts
    host.api.put("/api/secrets/KEY", json={"value": SECRET}).raise_for_status()
    agent = host.add(repos.agent("raise RuntimeError(event.text)"), name="shaky")
    theirs = host.add(repos.agent(), name="theirs", team="red")
    for _ in range(3):
        assert agent.run(f"no stock {SECRET}")["status"] == "failed"
    shown = host.cli("heartbeat").stdout
    assert "shaky failed 3 of 3 runs" in shown
    assert "shaky has had no run succeed" in shown
    assert (provider.requests, briefs(host, "default")) == ([], [])

    elsewhere = [("theirs", "Spy"), (theirs.remote.url, "Spy"), ("/etc", "Spy")]
    provider.play(reflection(*elsewhere, ("shaky", "Handle no stock"), ("shaky", "And more")))
    printed = host.cli("heartbeat", "--send").stdout
    (brief,) = briefs(host, "default")
    for text in (printed, brief):
        assert all(each in text for each in ("no stock", "Look at shaky.", "Handle no stock"))
        assert not any(each in text for each in (SECRET, "\x1b", "Spy", "And more"))
    (goal,) = other.get("heartbeat")["brief"]["goals"]
    assert host.get(f"runs/{goal['run']}", wait=True)["status"] == "waiting"

    agent.run("once more")
    again = other.post("heartbeat")
    assert (again["was_sent"], [each["is_new"] for each in again["flags"]]) == (False, [False] * 2)
    assert len(provider.requests) == 1

    agent.remote.commit(repos.agent("raise RuntimeError('another way')"))
    agent.run()
    assert other.post("heartbeat")["brief"]["goals"] == []  # as the first still waits
    assert "Still: shaky has had no run succeed" in briefs(host, "default")[0]
    (request,) = host.get("approvals", run=goal["run"])["items"]
    decide(host, request, "reject").raise_for_status()
    host.get(f"runs/{goal['run']}", wait=True)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("reply", [Failure(500), "no JSON"])
def test_the_facts_go_out_though_the_model_fails(hosts, provider, reply):
    provider.play(reply)
    assert call(hosts[0], "POST", "heartbeat", "unlucky")["was_sent"]
    assert briefs(hosts[0], "unlucky")[0].startswith("- Renew the token\nThis brief is not whole")


def test_a_watchlist_tells_of_each_commit_and_issue_once(hosts, provider, github):
    def news():
        flags = call(hosts[0], "POST", "heartbeat", "watchful")["flags"]
        return [each["text"] for each in flags if each["is_new"]]

    shop = github.shop
    provider.play(reflection())
    gone, nobody = news()
    assert "gone.git cannot be watched" in gone
    assert "there is no agent 'nobody'" in nobody
    assert news() == []
    before, after = shop.head, shop.commit({"new": ""})
    github.file(shop, "It crashes", labels=["bug"])
    github.file(shop, "It is ugly")
    call(hosts[0], "GET", "heartbeat", "watchful")  # which must not use the news up
    assert news() == [
        f"Our shop: {shop.url} moved from {before[:10]} to {after[:10]}",
        f"{shop.url} has 1 open issue labelled bug, among them #1 It crashes",
    ]
    assert news() == []
    for title in ("It hangs", "It leaks", "It lies"):
        github.file(shop, title, labels=["bug"])
    assert len(news()) == 1
    assert len(provider.requests) == 3

    headers, other_spelling = {"graft-team": "watchful"}, shop.url.removesuffix(".git")
    agent = {"url": other_spelling, "name": "shop"}
    hosts[0].api.post("/api/agents", json=agent, headers=headers).raise_for_status()
    provider.play(reflection(("shop", "Mend it"), (shop.url, "Mend it too")))
    for place, suggested in ((1, ["Mend it"]), (5, [])):
        github.file(shop, "It is slow")
        github.issues[shop.name][place]["labels"] = [{"name": "bug"}]
        (new,) = news()
        assert new.endswith(f"among them #{place + 1} {github.issues[shop.name][place]['title']}")
        goals = call(hosts[0], "GET", "heartbeat", "watchful")["brief"]["goals"]
        assert [each["text"] for each in goals] == suggested


def test_a_command_with_no_host_and_no_model_gives_the_facts(tmp_path):
    graft = Graft(tmp_path, heartbeat={"watch": [{"note": "Renew it"}]})
    brief = json.loads(graft.cli("heartbeat", "--send", "--json").stdout)["brief"]
    assert (brief["flags"][0]["text"], brief["notes"], brief["usage"]["calls"]) == (
        "Renew it",
        [],
        0,
    )
    graft.environment["GRAFT_HEARTBEAT"] = json.dumps({"cron": "daily"})
    assert "'daily' is not a cron expression" in graft.cli("heartbeat", expect=2).stderr
