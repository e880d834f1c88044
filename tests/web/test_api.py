import http.client
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support import repos
from tests.support.host import message
from tests.support.routes import ROUTES
from tests.support.services import free_port

READ = {
    f"GET /api/{path}"
    for path in (
        "agents",
        "agents/{name}",
        "runs",
        "runs/{id}",
        "runs/{id}/events",
        "runs/{id}/progress",
        "me",
    )
} | {"GET /metrics", "GET /api/openapi.json", "GET /api/threads", "GET /api/agents/{name}/runs"}
OVERSEE = {
    f"GET /api/{path}"
    for path in (
        "approvals",
        "approvals/{id}",
        "approvals/{id}/bundle",
        "repairs",
        "runs/{id}/calls",
        "agents/{name}/policy",
        "alerts",
        "heartbeat",
        "gateway/calls",
        "logs",
        "budgets",
        "audit",
        "audit/key",
    )
}
DECIDE = {
    f"POST /api/approvals/{{id}}/{verb}"
    for verb in ("approve", "reject", "revise", "revert", "retry", "abort")
}
ALLOWED = {
    "viewer": READ | OVERSEE,
    "reviewer": READ
    | OVERSEE
    | DECIDE
    | {
        "POST /api/repairs/{id}/retry",
        "POST /api/approvals/{verdict}",
        "POST /api/runs/{id}/repair",
    },
    "caller": READ
    | {"POST /api/assistants/tool-calls"}
    | {
        f"POST /api/{path}"
        for path in ("agents/{name}/runs", "agent-choices", "runs/{id}/abort", "runs/{id}/retry")
    },
    "admin": {" ".join(route) for route in ROUTES},
}


@pytest.fixture
def graft(bare_graft):
    return bare_graft


@pytest.fixture
def agent(graft):
    return graft.add(repos.agent("host.emit('a\\n'); host.emit('b')\nreturn event.text"))


def statuses(graft, token):
    with graft.client(token) as client:
        return {
            f"{method} {path}": client.request(method, re.sub(r"\{\w+\}", "x", path)).status_code
            for method, path in ROUTES
        }


@pytest.mark.parametrize("token", [None, "graft_made-up"])
def test_only_health_answers_without_a_token(graft, token):
    assert set(statuses(graft, token).values()) == {401}
    with graft.client(token) as client:
        assert [client.get(path).status_code for path in ("/health", "/docs")] == [200, 404]


@pytest.mark.parametrize("role", ALLOWED)
def test_a_role_may_do_its_own_job_only(graft, role):
    found = statuses(graft, graft.post("tokens", name="t", role=role)["token"])
    assert {route for route, status in found.items() if status != 403} == ALLOWED[role]
    assert max(found.values()) < 500


def test_a_token_is_stored_as_a_digest_and_can_be_revoked(graft):
    issued = graft.post("tokens", name="t", role="viewer")
    assert not any(
        issued["token"].encode() in file.read_bytes() for file in graft.home.glob("graft.db*")
    )
    graft.api.delete(f"/api/tokens/{issued['id']}")
    assert set(statuses(graft, issued["token"]).values()) == {401}


def test_a_repo_that_is_not_there_is_not_registered(graft):
    url = graft.remote(repos.agent()).url
    for body, cause in [
        ({"url": f"http://127.0.0.1:{free_port()}/x.git"}, "cannot reach"),
        ({"url": f"{url}.gone"}, "no git repo at"),
        ({"url": url, "ref": "mian"}, "did you mean 'main'?"),
        ({"url": url, "ref": "abc1234"}, "no branch, tag or commit 'abc1234'"),
        ({"url": url, "path": "../x"}, "inside the repo"),
        ({"url": url, "branch": "main"}, "unknown key 'branch'"),
        ({"url": url, "name": "a/b"}, "name"),
        ({"url": "not a url"}, "neither a git URL"),
        ({"url": "http://me:hunter2@127.0.0.1/x"}, "holds a credential"),
    ]:
        answer = graft.api.post("/api/agents", json={"name": "absent"} | body)
        assert (answer.is_client_error, cause in message(answer)) == (True, True), answer.text
        assert "hunter2" not in answer.text
    assert graft.api.get("/api/agents/absent").status_code == 404


def test_a_name_is_taken_once(graft, agent):
    assert (
        graft.api.post(
            "/api/agents", json={"name": agent.name, "url": agent.remote.url}
        ).status_code
        == 409
    )


def test_an_idempotency_key_starts_one_run(graft, agent):
    def send(text):
        return graft.api.post(
            f"/api/agents/{agent.name}/runs?wait=true",
            json={"text": text},
            headers={"idempotency-key": "k"},
        )

    with ThreadPoolExecutor(8) as senders:
        runs = [answer.json() for answer in senders.map(send, ["same"] * 8)]
    assert {(run["id"], run["output"]) for run in runs} == {(agent.listed("runs")[0]["id"], "same")}
    assert send("different").status_code == 409


def test_runs_come_in_pages_newest_first(graft, agent):
    for text in "abcde":
        agent.run(text)
    pages = [graft.get("runs", agent=agent.name, limit=2)]
    while pages[-1]["next"]:
        pages.append(graft.get("runs", agent=agent.name, limit=2, before=pages[-1]["next"]))
    assert ["".join(run["output"] for run in page["items"]) for page in pages] == ["ed", "cb", "a"]


@pytest.mark.parametrize("late", [False, True])
def test_a_run_can_be_followed(graft, agent, late):
    run = agent.run("x") if late else agent.start("x")
    lines = graft.api.get(f"/api/runs/{run['id']}/events").text.splitlines()
    *texts, ended = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
    assert ("".join(texts), ended["output"]) == ("a\nb", "x")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"payload": NaN}', "not valid JSON"),
        ('{"text": "\\ud800"}', "not valid JSON"),
        ('{"txt": ""}', "did you mean 'text'?"),
        ("[]", "valid dictionary"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(graft, agent, body, cause):
    answer = graft.api.post(f"/api/agents/{agent.name}/runs", content=body)
    assert (answer.is_client_error, cause in message(answer)) == (True, True), answer.text


def test_a_huge_body_is_refused_before_it_is_sent(graft, agent):
    with closing(
        http.client.HTTPConnection(graft.url.removeprefix("http://"), timeout=10)
    ) as connection:
        connection.request("POST", agent.hook(), headers={"content-length": str(33 << 20)})
        answer = connection.getresponse()
        assert (answer.status, answer.read()) == (413, b"Content Too Large")
