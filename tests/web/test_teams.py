"""A team cannot see or use what another owns."""

import re
import time
import uuid
from contextlib import ExitStack
from functools import reduce
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlmodel import Session

from grafthost.ledger import tables
from tests.support import repos
from tests.support.host import message
from tests.support.routes import ROUTES

UPLOAD = {"origin": "elsewhere", "files": []}
# A route that takes a body needs a valid one here, or its own check would never be reached.
BODIES = {
    "POST /api/agents": {"url": "{url}"},
    "POST /api/agent-choices": {"text": "who keeps the ledger?"},
    "POST /api/assistants/tool-calls": {"tool_name": "Read", "tool_input": {}},
    "POST /api/checks": {"url": "{url}"},
    "POST /api/goals": {"text": "Tidy up", "repo": {"url": "{url}"}},
    "POST /api/evals": {"repo": {"url": "{url}"}},
    "POST /api/issues": {"repo": {"url": "{url}"}},
    "POST /api/trials": {"repo": {"url": "{url}"}},
    "POST /api/tokens": {"name": "n", "role": "admin", "team": "blue"},
    "POST /api/agents/{name}/hooks": {"source": "github", "secret": "s"},
    "POST /api/agents/{name}/schedules": {"cron": "0 0 1 1 *"},
    "PUT /api/secrets/{name}": {"value": "the red team's own"},
    **{
        f"POST /api/approvals/{{id}}/{verdict}": {"digest": "d", "comment": "c"}
        for verdict in ("approve", "reject", "revise")
    },
    "POST /api/apply": {"file": {"agents": {}}, "prune": True, "dry_run": True},
    "POST /api/agents/{name}/memories/forget": {"everything": True},
    "POST /api/uploads/checks": UPLOAD,
    "POST /api/uploads/evals": {"folder": UPLOAD},
    "POST /api/uploads/trials": {"folder": UPLOAD},
    "POST /api/approvals/{id}/abort": {"digest": "d"},
    "POST /api/approvals/{verdict}": {"items": [{"id": "{approvals}", "digest": "d"}]},
}
FILTERS = [{"agent": "{agents}"}, {"run": "{runs}"}, {"subject": "{agents}"}, {"team": "blue"}]
MAKES_ITS_OWN = {"PUT /api/secrets/{name}"}
CALLER = """
if event.text:
    return host.call_agent(event.text, "")
return "an answer for {team} alone"
"""


@pytest.fixture(scope="module")
def teams(bare_graft):
    """Two admins, of whom one has some of everything."""
    graft = bare_graft
    with ExitStack() as stack:
        red, blue = (
            stack.enter_context(
                graft.client(
                    graft.post("tokens", name=f"{team}-admin", role="admin", team=team)["token"]
                )
            )
            for team in ("red", "blue")
        )
        url = graft.remote(repos.agent(CALLER.format(team="blue"))).url
        agent = graft.post("agents", url=url, name="blue-ledger", team="blue")
        graft.post(
            "agents",
            url=graft.remote(repos.agent(CALLER.format(team="red"))).url,
            name="scout",
            team="red",
        )
        run = blue.post("/api/agents/blue-ledger/runs?wait=true").json()
        assert run["output"] == "an answer for blue alone", run
        blue.put("/api/secrets/BLUE_KEY", json={"value": "not-for-the-red-team"}).raise_for_status()
        hook = blue.post(
            "/api/agents/blue-ledger/hooks", json=BODIES["POST /api/agents/{name}/hooks"]
        )
        things = {
            "agents": agent["name"],
            "runs": run["id"],
            "secrets": "BLUE_KEY",
            "hooks": hook.json()["id"],
            "schedules": "0123456789abcdef",
            "tokens": blue.get("/api/me").json()["id"],
            **in_the_inbox(graft, agent, run),
        }
        yield SimpleNamespace(graft=graft, red=red, blue=blue, things=things, url=url, agent=agent)
        for team, name in (("blue", "blue-ledger"), ("red", "scout")):
            graft.api.delete(f"/api/agents/{name}", headers={"graft-team": team})


def in_the_inbox(graft, agent, run):
    owner = {"agent_id": agent["id"], "agent": agent["name"], "team": "blue"}
    pin = run["release"]["pins"][0]
    failure = {"kind": "run", "message": "", "origin": pin, "pins": [pin]}
    rows = {
        "approvals": tables.Approval(
            **owner, kind="write", run_id=run["id"], summary="", subject={}, digest="d"
        ),
        "repairs": tables.Repair(**owner, fingerprint=None, failure=failure, status="gave_up"),
    }
    engine = sa.create_engine(f"sqlite:///{graft.home}/graft.db", poolclass=sa.NullPool)
    with Session(engine, expire_on_commit=False) as session, session.begin():
        session.add_all(rows.values())
    return {kind: row.id for kind, row in rows.items()}


def filled(value, names):
    if isinstance(value, str):
        return value.format(**names)
    if isinstance(value, dict):
        return {key: filled(each, names) for key, each in value.items()}
    return [filled(each, names) for each in value] if isinstance(value, list) else value


def ask(client, method, path, names, **query):
    """Each parameter stands for a thing of the kind that is named before it."""
    url = re.sub(
        r"([\w-]+)/\{\w+\}",
        lambda found: f"{found[1]}/{names[found[1]]}",
        path.replace("{verdict}", "reject"),
    )
    body = None if method == "GET" else filled(BODIES.get(f"{method} {path}", {}), names)
    return client.request(method, url, json=body, params=query)


def test_no_route_shows_or_changes_what_another_team_owns(teams):
    real = teams.things | {"url": teams.url}
    absent = {kind: f"{name[:-1]}Z" for kind, name in real.items()}

    def seen_by_blue():
        reads = [path for method, path in ROUTES if method == "GET" and path != "/api/logs"]
        answers = {path: ask(teams.blue, "GET", path, real) for path in reads}
        assert [path for path, answer in answers.items() if answer.status_code == 404] == []
        return {path: answer.text for path, answer in answers.items()}

    def fault(method, path, **filters):
        """Another team's thing must get the very answer that no thing at all gets."""
        answer, expected = (
            ask(teams.red, method, path, names, **filled(filters, names))
            for names in (real, absent)
        )
        sent = f"{answer.request.url} {answer.request.content.decode()}"
        if answer.status_code in (422, 500):
            return f"give it a valid body in BODIES: {answer.text}"
        for trace in (*real.values(), teams.agent["id"], "blue"):
            if trace in answer.text and trace not in sent:
                return f"it shows {trace}"
        named = [kind for kind in real if real[kind] in sent]
        if named and f"{method} {path}" not in MAKES_ITS_OWN:
            like = reduce(
                lambda text, kind: text.replace(absent[kind], real[kind]), named, expected.text
            )
            if (answer.status_code, answer.text) != (expected.status_code, like):
                return f"it answers {answer.text}, and for what is absent {like}"
        return None

    before = seen_by_blue()
    faults = {
        (method, path, *filters): fault(method, path, **filters)
        for method, path in sorted(ROUTES, key=lambda route: " ".join(route) in MAKES_ITS_OWN)
        for filters in ([{}, *FILTERS] if method == "GET" else [{}])
    }
    assert {asked: found for asked, found in faults.items() if found} == {}
    assert seen_by_blue() == before


def test_a_team_has_its_own_names(teams):
    graft, name = teams.graft, f"twin-{uuid.uuid4().hex[:6]}"
    url = graft.remote().url
    for team in ("red", "blue"):
        graft.cli("add", url, "--name", name, "--team", team)
    assert teams.red.get(f"/api/agents/{name}").json()["team"] == "red"
    assert "choose with --team" in message(graft.api.get(f"/api/agents/{name}"))
    graft.cli("--team", "red", "remove", name)
    assert graft.get(f"agents/{name}")["team"] == "blue"
    assert "blue-ledger" not in message(teams.red.get("/api/agents/blue-ledge"))


def test_an_agent_cannot_be_given_or_call_what_is_another_teams(teams):
    for grants, cause in [
        ({"agents": ["blue-ledger"]}, "there is no agent"),
        ({"secrets": {"BLUE_ONLY": {"hosts": ["example.org"]}}}, "there is no secret"),
        ({"hosts": {teams.graft.url: {}}}, "whole host"),
        ({"hosts": {"inside.example.org": {"private": True}}}, "whole host"),
    ]:
        teams.blue.put("/api/secrets/BLUE_ONLY", json={"value": "not-for-the-red-team"})
        assert cause in message(teams.red.post("/api/agents/scout/grants", json=grants))
    # A grant outlives the agent that it named, whose name another team also has.
    teams.graft.post("agents", url=teams.graft.remote().url, name="blue-ledger", team="red")
    teams.red.post("/api/agents/scout/grants", json={"agents": ["blue-ledger"]}).raise_for_status()
    teams.red.delete("/api/agents/blue-ledger").raise_for_status()
    run = teams.red.post("/api/agents/scout/runs?wait=true", json={"text": "blue-ledger"}).json()
    assert "there is no agent 'blue-ledger'" in run["error"]


@pytest.mark.parametrize("team", ["red", "default"])
def test_a_teams_token_names_no_path_on_the_hosts_disk(teams, team):
    token = teams.graft.post("tokens", name="n", role="admin", team=team)["token"]
    with teams.graft.client(token) as admin:
        for url in (teams.url, f"file://{teams.url}", f"git+file:{teams.url}"):
            assert "the host's disk" in message(admin.post("/api/checks", json={"url": url}))


def test_no_token_makes_a_wider_one(teams):
    def mint(client, **terms):
        return client.post("/api/tokens", json={"name": "n", "role": "admin"} | terms)

    assert mint(teams.red).json()["team"] == "red"
    assert mint(teams.red, team="blue").status_code == 403
    assert mint(teams.red, team="").status_code == 403
    assert teams.red.get("/api/agents", headers={"graft-team": "blue"}).status_code == 403
    assert "small letters" in message(mint(teams.graft.api, team="Red Team"))
    assert "kept for the host" in message(mint(teams.red, name="root (local)"))
    brief = mint(teams.red, expires_in=600).json()
    with teams.graft.client(brief["token"]) as admin:
        assert mint(admin).json()["expires_at"] == brief["expires_at"]
        assert "cannot outlive" in message(mint(admin, expires_in=601))
        assert admin.delete("/api/me").status_code == 204
        assert admin.get("/api/me").status_code == 401


def test_a_token_expires(teams):
    made = teams.graft.cli(
        "token", "create", "--role=viewer", "--name=n", "--team=red", "--expires=1s"
    )
    time.sleep(1)
    with teams.graft.client(made.stdout.strip()) as client:
        assert "has expired" in message(client.get("/api/agents"))


def test_a_teams_admin_may_tighten_a_policy_and_not_loosen_it(teams):
    def change(client, *reset, **given):
        given = {key.replace("__", "."): value for key, value in given.items()}
        return client.post("/api/agents/scout/policy", json={"set": given, "reset": reset})

    assert change(teams.red, budget__day_dollars="5", approvals__reviewers=2).is_success
    for looser in (
        {"budget__day_dollars": 1e6},
        {"budget__loop_repeats": 0},
        {"guards__masking": "off"},
        {"guards__injection": "off"},
    ):
        assert "may loosen" in message(change(teams.red, **looser))
    assert "did you mean 'budget.day_dollars'" in message(change(teams.red, budget__day_dolars=1))
    assert "greater than 0" in message(change(teams.red, budget__day_dollars=-1))
    hook = "alerts.webhook=https://chat.example.org/T0/its-credential"
    shown = teams.graft.cli(
        "policy", "scout", "budget.day_dollars=9000", hook, "--reset=approvals.reviewers"
    ).stdout
    assert re.search(r"budget.day_dollars +9000.0 +agent", shown)
    assert re.search(r"approvals.reviewers +1 +default", shown)
    assert change(teams.red, "alerts.webhook", budget__day_dollars=8000).is_success
    acts = teams.red.get("/api/audit?action=policy.change")
    assert [each["actor"] == "red-admin" for each in acts.json()["items"]] == [True, False, True]
    assert "its-credential" not in shown + acts.text
