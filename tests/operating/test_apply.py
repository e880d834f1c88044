"""`graft apply`."""

import json
import re
import uuid
from contextlib import closing

import pytest

from tests.support import repos
from tests.support.host import Graft, deliver, eventually, message
from tests.support.models import KEY, Failure

COUNT = """
    import os
    (host.data_dir / event.id).touch()
    return [VERSION, len(os.listdir(host.data_dir)), os.environ.get("REGION")]
"""
FILE = """


[agents.triage]
url = {url}
schedules = [{{ cron = "0 9 1 1 *", text = "café" }}]
hooks.issues = {{ secret = "HOOK", events = ["issues"] }}
grants.variables.REGION = "north"
grants.hosts."api.example.org" = {{ write = true }}
policy.budget.run_calls = 5
policy.alerts.webhook = "https://chat.invalid/its-credential"
"""


class Team:
    """A team of its own on the shared host, as its admin and as the host's."""

    def __init__(self, graft, folder):
        self.name, self.graft, self.file = f"t{uuid.uuid4().hex[:8]}", graft, folder / "fleet.toml"
        self.api = graft.client(None)
        self.api.headers.update({**graft.api.headers, "graft-team": self.name})
        self.api.put("/api/secrets/HOOK", json={"value": "s3cret"})

    def apply(self, text, *options):
        self.file.write_text(f'team = "{self.name}"\n{text}')
        return self.graft.cli("apply", self.file, *options).stdout

    def send(self, **file):
        return self.api.post("/api/apply", json={"file": file})

    def get(self, path):
        return self.api.get(f"/api/{path}").json()

    def output(self):
        return self.api.post("/api/agents/triage/runs?wait=true").json()["output"]


@pytest.fixture
def team(bare_graft, tmp_path):
    team = Team(bare_graft, tmp_path)
    with closing(team.api):
        yield team
        team.api.post("/api/apply", json={"file": {"agents": {}}, "prune": True})


def test_the_host_comes_to_match_the_file_and_keeps_what_agents_have(bare_graft, team):
    first, second = (bare_graft.remote(repos.agent(COUNT, f"VERSION = {n}")) for n in (1, 2))
    text = FILE.format(url=json.dumps(first.url))
    plan = team.apply(text, "--dry-run")
    assert '+ agents.triage.grants.hosts."api.example.org" = {"write": true' in plan
    assert "its-credential" not in plan
    assert team.get("agents")["items"] == []
    path = re.search(r"/hooks/\w+", team.apply(text))[0]
    assert team.output() == [1, 1, "north"]
    assert team.get("agents/triage")["schedules"][0]["text"] == "café"
    audited = team.get("audit")["items"]
    assert "agent.apply" in [each["action"] for each in audited]
    assert team.apply(text).startswith("Nothing to change")
    assert team.get("audit")["items"] == audited

    team.api.put("/api/secrets/HOOK", json={"value": "rotated"})
    text = FILE.format(url=json.dumps(second.url)).replace('grants.variables.REGION = "north"', "")
    said = team.apply(text)
    assert "? agents.triage.grants.variables.REGION\n" in said
    assert (path in said, "new value" in said, "rotated" in said) == (True, True, False)
    assert team.output() == [2, 2, "north"]
    assert deliver(bare_graft, path, {}, secret="rotated", event="ping").is_success

    by_hand = team.api.post("/api/agents/triage/hooks", json={"source": "github", "secret": "x"})
    team.apply(f'{text}hooks.{by_hand.json()["id"]} = {{ secret = "HOOK" }}', "--prune")
    assert team.output() == [2, 3, None]
    assert len(team.get("agents/triage/hooks")["items"]) == 2
    team.apply(f"agents.triage.url = {json.dumps(second.url)}", "--prune")
    pruned = team.get("agents/triage")
    assert (pruned["schedules"], pruned["grants"]["hosts"]) == ([], {})
    assert deliver(bare_graft, path, {}, secret="rotated", event="ping").status_code == 404
    assert team.apply("", "--prune").startswith("Nothing to change")
    assert team.apply("[agents]").startswith("? agents.triage\n")
    assert team.apply("[agents]", "--prune").startswith("- agents.triage\n")
    assert team.get("agents")["items"] == []


def test_every_fault_is_named_and_nothing_is_changed(bare_graft, team, tmp_path):
    url = bare_graft.remote(repos.agent()).url
    faulty = {
        "url": str(tmp_path / "nowhere"),
        "hooks": {"a": {"secret": "UNSET"}, "b": {"source": "githbu", "secret": "HOOK"}},
        "grants": {"agents": ["godo"]},
    }
    faults = message(team.send(agents={"good": {"url": url}, "bad": faulty})).splitlines()[1:]
    for fault, advice in zip(
        faults, ["'good'", "secret set UNSET", "'github'", "nowhere"], strict=True
    ):
        assert advice in fault
    assert "'schedules'?" in message(team.send(agents={"a": {"url": url, "schedule": []}}))
    assert "not in model_list" in message(
        team.send(agents={"a": {"url": url}}, model_map={"x": "y"})
    )
    assert team.get("agents")["items"] == []


def test_a_file_may_hold_no_secret(team):
    token = "ghp_" + "a1" * 18
    granted = {"url": "/x", "grants": {"variables": {"TOKEN": token}}}
    model = {"model_name": "m", "litellm_params": {"model": "openai/m", "api_key": "hunter2"}}
    for file in ({"agents": {"a": granted}}, {"model_list": [model]}):
        refusal = message(team.send(**file))
        assert "NAME" in refusal
        assert not re.search(f"{token}|hunter2", refusal)


def test_a_teams_admin_reaches_only_its_own_agents(bare_graft, team):
    url = bare_graft.remote(repos.agent()).url
    token = bare_graft.post("tokens", name="lee", role="admin", team=team.name)["token"]
    others = bare_graft.get("agents")["items"]
    with bare_graft.client(token) as lee:
        for file in ({"team": "default"}, {"model_list": []}, {"agents": {"a": {"url": url}}}):
            assert "team" in message(lee.post("/api/apply", json={"file": file}))
        held = team.apply(f"agents.a.url = {json.dumps(url)}")
        assert "Done" in held
        for more in (
            {"grants": {"hosts": {"db.example.org": {"private": True}}}},
            {"policy": {"guards": {"injection": "off"}}},
        ):
            file = {"agents": {"a": {"url": url, **more}}}
            assert "whole host" in message(lee.post("/api/apply", json={"file": file}))
        pruning = lee.post("/api/apply", json={"file": {"agents": {}}, "prune": True})
        assert [each["place"] for each in pruning.json()["changes"]] == [["agents", "a"]]
        assert {each["area"] for each in lee.post("/api/doctor").json()["items"]} == {"git"}
    assert len(bare_graft.get("agents")["items"]) == len(others)


def test_models_reach_a_host_that_is_running_and_the_doctor_calls_them(provider, tmp_path):
    graft = Graft(tmp_path, router_settings={"num_retries": 0})
    file = tmp_path / "models.toml"
    file.write_text(
        '[[model_list]]\nmodel_name = "balanced"\nlitellm_params = '
        f'{{ model = "openai/applied", api_base = "{provider.url}", api_key = "secret/KEY" }}'
    )
    with graft:
        assert "secret set KEY" in graft.cli("apply", file, expect=2).stderr
        graft.cli("secret", "set", "KEY", input=KEY)
        (card := graft.home / "work/server/host.json").rename(card.with_name("hidden"))
        graft.cli("apply", file)  # in a process of its own, as on another host
        card.with_name("hidden").rename(card)
        found = eventually(
            lambda: [each for each in graft.post("doctor")["items"] if "balanced" in each["said"]]
        )
        assert found[0]["said"] == "balanced answers"
        assert provider.requests[0]["authorization"] == f"Bearer {KEY}"
        provider.play(Failure(401))
        assert "a key that works" in graft.cli("doctor", expect=1).stdout
        graft.post("apply", file={"model_list": []}, prune=True)
        assert "there are none" in graft.cli("doctor").stdout
