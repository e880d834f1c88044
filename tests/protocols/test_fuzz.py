"""Schemathesis finds no 5xx in the REST API. GRAFT_TEST_EXAMPLES=200 makes it a long run.

The host is this test's own, with no model and no Docker engine. It fetches what a request names, so
a generated value is sent only in a field that is known to name no URL, host or path.
"""

import os
from contextlib import closing

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.support import repos
from tests.support.host import Graft

EXAMPLES = int(os.environ.get("GRAFT_TEST_EXAMPLES", "3"))
DATABASES = ["sqlite", "postgresql"] if "GRAFT_TEST_EXAMPLES" in os.environ else ["sqlite"]
HARMLESS = {
    "action", "actor", "after", "agent", "agents", "also", "always", "before", "bots", "challenge",
    "checkpoint", "code", "comment", "content", "cron", "cwd", "digest", "dry_run", "error",
    "events", "everything", "expires_in", "id", "ignore", "kind", "limit", "master", "model",
    "name", "overlap_hours", "parked", "payload", "prefix", "prune", "query", "ref",
    "repeat_writes", "reset", "role", "run", "runs_per_thread", "secret", "secrets", "senders",
    "session_id", "state", "status", "step", "subject", "team", "text", "thread", "timezone",
    "token", "tool_input", "tool_name", "uncommitted", "value", "variables", "wait", "where",
    "closes", "comments", "dollars", "interview", "steps", "stop_after", "suggested_by", "worker",
    "again", "against", "against_model", "assignee", "documents", "labels", "milestone", "numbers",
    "only", "recorded", "search",
}  # fmt: skip
NESTED = {"files", "folder", "items", "repo"}
# These get only made-up names, as later requests need the real things.
DISABLING = ("DELETE /api/agents/{name}", "PUT /api/agents/{name}/pause", "DELETE /api/hooks/{id}")


def places(remote, own_url):
    """What is sent in each field that names a place."""
    return {
        "url": remote,
        "path": None,
        "entry": None,
        "check": None,
        "tasks": None,
        "origin": "a folder",
        "source": "github",
        "options": {},
        "results": None,
        "link": "made-up",
        "back": "/",
        "reference": "env://FUZZ_SECRET",
        "hosts": {own_url: {}},
        "tunnels": [],
        "allowed": [],
        "set": {"guards.retries": 1},
        "file": {"agents": {"declared": {"url": remote}}},
    }


def pinned(value, known, field=None):
    """A field that nobody has classed is left out."""
    if isinstance(value, list):
        return [pinned(each, known, field) for each in value]
    if not isinstance(value, dict):
        return b"{" if isinstance(value, bytes) else value
    known = known | {"path": "notes.txt"} if field == "files" else known
    return (
        {name: each for name, each in value.items() if name in HARMLESS}
        | {name: pinned(each, known, name) for name, each in value.items() if name in NESTED}
        | {name: known[name] for name in value if name in known}
    )


@pytest.fixture(scope="module", params=DATABASES)
def target(request, tmp_path_factory):
    graft = Graft(tmp_path_factory.mktemp("fuzz")).without_docker()
    if request.param == "postgresql":
        graft.environment["GRAFT_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    graft.environment["FUZZ_SECRET"] = "a-secret-of-this-test"
    with graft, closing(requests.Session()) as session:
        session.trust_env = False
        session.headers["authorization"] = graft.api.headers["authorization"]
        agent = graft.add(repos.agent("return event.text == 'hold' and host.approve('Go?')"))
        graft.things = {
            "agents": agent.name,
            "hooks": agent.hook().rpartition("/")[2],
            "runs": agent.run()["id"],
            "approvals": agent.run("hold") and agent.request()["id"],
        }
        graft.session, graft.places = session, places(agent.remote.url, graft.url)
        graft.document = graft.get("openapi.json")
        yield graft


def try_out(target, operation, faults):
    kind = operation.path.split("/")[2:3]
    real = None if operation.label in DISABLING else target.things.get("".join(kind))
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @hypothesis.settings(
        max_examples=EXAMPLES,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases, st.booleans())
    def send(case, is_made_up):
        if real and not is_made_up:
            named = {"id", "name"} & {*(case.path_parameters or ())}
            case.path_parameters = {**(case.path_parameters or {}), **dict.fromkeys(named, real)}
        case.body, case.query = (pinned(each, target.places) for each in (case.body, case.query))
        sent = case.as_transport_kwargs(base_url=target.url)
        sent["headers"].pop("authorization", None)
        assert sent["url"].startswith(f"{target.url}/")
        answer = target.session.request(**sent, allow_redirects=False, timeout=120)
        if answer.status_code >= 500:
            faults.setdefault(operation.label, (answer.url, answer.request.body))
        target.statuses.add(answer.status_code)

    send()


def test_no_request_gets_a_5xx(target):
    # Every request has the token, so that it reaches the route's own code.
    schema = schemathesis.openapi.from_dict(target.document | {"security": []})
    faults, target.statuses = {}, set()
    for each in schema.get_all_operations():
        try_out(target, each.ok(), faults)
    assert faults == {}
    assert {200, 201, 202, 404, 422} <= target.statuses
    assert target.get("me")["role"] == "admin"


def test_every_field_is_known_to_be_harmless_or_is_pinned(target):
    def fields(schema):
        if "$ref" in schema:
            schema = target.document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for each in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
            yield from fields(each)
        for name, each in schema.get("properties", {}).items():
            yield name
            yield from fields(each) if name in NESTED else ()

    found = set()
    for path in target.document["paths"].values():
        for operation in path.values():
            parameters = operation.get("parameters", ())
            found |= {each["name"] for each in parameters if each["in"] == "query"}
            for body in operation.get("requestBody", {}).get("content", {}).values():
                found |= set(fields(body["schema"]))
    assert found - HARMLESS - NESTED - set(target.places) == set()
