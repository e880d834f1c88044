"""Budgets on a real host, judged by what the provider was asked for and billed."""

import itertools
import threading

import pytest
import sqlalchemy as sa

from tests.support import repos
from tests.support.host import decide, eventually, message
from tests.support.models import Failure, Verbatim, call, echo

SHORT = {"options": {"max_tokens": 200}}


def budget(agent, period="day", of_team=False):
    (found,) = (
        each
        for each in agent.listed("budgets")
        if (each["period"], each["agent"] is None) == (period, of_team)
    )
    return found


def settled(agent, runs):
    return [agent.graft.get(f"runs/{run['id']}", wait=True) for run in runs]


def alerts(agent, kind):
    engine = sa.create_engine(f"sqlite:///{agent.graft.home}/graft.db", poolclass=sa.NullPool)
    with engine.connect() as connection:
        query = sa.text("SELECT message FROM alerts WHERE kind = :kind AND agent = :agent")
        return connection.scalars(query, {"kind": kind, "agent": agent.name}).all()


def crowd(teams, biller):
    """Fifty runs at once, against a budget with room for seven of them."""
    biller.longest = 8_500
    agent = teams.agent("crowd")
    agent.output(payload={"options": {"max_tokens": 8_500}})
    biller.longest, biller.seconds = 200, 0.2
    runs = settled(agent, [teams.agent("crowd", n).start(payload=SHORT) for n in range(50)])

    statuses = [run["status"] for run in runs]
    assert (statuses.count("succeeded"), statuses.count("waiting")) == (7, 43)
    assert 0.98 < biller.dollars <= 1
    day, asked = budget(agent), agent.request()
    assert (day["spent"]["dollars"], day["reserved"]["dollars"]) == (
        pytest.approx(biller.dollars),
        0,
    )
    assert (day["waiting"], day["approval_id"]) == (43, asked["id"])
    assert asked["summary"].startswith("Add $0.25: the budget of crowd for 20")
    return agent, runs


def test_fifty_runs_at_once_do_not_pass_a_nearly_spent_budget(teams, biller):
    agent, _ = crowd(teams, biller)
    assert alerts(agent, "budget")[0].endswith("is nearly spent: $0.85 of $1.00")


def test_fifty_runs_on_two_hosts_do_not_pass_it_and_share_each_decision(cluster, biller):
    agent, runs = crowd(cluster, biller)

    # The request outlives the run that made it, and all the others share the decision.
    (first,) = (run for run in runs if agent.listed("approvals", run=run["id"]))
    waiting = [run for run in runs if run["status"] == "waiting" and run is not first]
    for id in (run["id"] for run in [first, *waiting[14:]]):
        agent.graft.post(f"runs/{id}/abort")
    assert decide(agent.graft, agent.request()).is_success
    statuses = [run["status"] for run in settled(agent, waiting[:14])]
    assert (statuses.count("succeeded"), statuses.count("waiting")) == (12, 2)
    assert 1.23 < biller.dollars <= 1.25

    assert decide(agent.graft, agent.request(), "reject", comment="enough").is_success
    errors = [run["error"] for run in settled(agent, waiting[:14]) if run["status"] == "failed"]
    assert [error.endswith("was rejected: enough") for error in errors] == [True, True]
    assert "a reviewer rejected adding to it" in agent.run(payload=SHORT)["error"]
    assert agent.listed("approvals", status="pending") == []


@pytest.mark.parametrize(
    "options",
    [{}, {"n": 4}, {"max_completion_tokens": 50_000, "n": 2}, {"model": "shaky"}],
    ids=["no limit", "four answers", "a high limit", "a dearer fallback"],
)
def test_an_endless_answer_stops_at_the_budget(teams, provider, biller, options):
    provider.script = lambda asked: Failure(503) if "shaky" in asked["model"] else biller(asked)
    agent = teams.agent("dollar")
    run = agent.run(payload={"options": options})
    assert (run["status"], 0.99 < biller.dollars <= 1) == ("waiting", True)
    assert agent.graft.get(f"runs/{run['id']}/calls")["items"][0]["response"] is None


def test_an_unpriced_model_is_bounded_by_tokens(teams, biller):
    agent, biller.longest = teams.agent("tokens"), 900
    run = agent.run(payload={"calls": 9, "options": {"model": "unpriced"}})
    assert (run["status"], 4_500 < biller.tokens <= 5_000) == ("waiting", True)
    assert agent.resume(run, "reject")["error_kind"] == "refused"


def test_each_attempt_counts_and_an_approved_run_pays_for_nothing_twice(teams, provider):
    provider.script = lambda asked: Failure(401) if "shaky" in asked["model"] else echo(asked)
    agent = teams.agent("calls")
    run = agent.run(payload={"calls": 2, "options": {"model": "shaky"}})
    assert (run["status"], len(provider.requests)) == ("waiting", 3)
    assert agent.request()["summary"] == (
        f"Add 3 calls: the budget of {run['id']} has 0 calls left of 3 calls, "
        "and a call needs up to 1 call"
    )
    run = agent.resume(run)
    assert (run["output"], len(provider.requests)) == (["stop", "stop"], 5)
    assert budget(agent)["spent"]["dollars"] == pytest.approx(run["usage"]["cost_usd"])
    assert alerts(agent, "credential") == ["the provider rejected the key of the model 'shaky'"]
    assert alerts(agent, "model_fallback") == ["'dear' served, as 'shaky' failed"]


def test_a_slow_call_is_cut_when_its_time_is_spent(teams, biller):
    agent, biller.seconds, biller.longest = teams.agent("seconds"), 3, 1
    run = agent.run(payload={})
    assert (run["status"], biller.bills) == ("waiting", [])
    assert budget(agent)["spent"]["seconds"] == 1.2
    biller.seconds = 0
    assert agent.resume(run)["output"] == ["stop"]


def test_a_team_sees_its_own_budget_and_cannot_add_to_it(teams, provider):
    agent = teams.agent("shared")
    run = agent.run(payload={"calls": 3})
    assert (run["status"], len(provider.requests)) == ("waiting", 2)
    shown = " ".join(agent.graft.cli("budgets", "shared").stdout.split())
    assert "team shared month $0.0014 of $5,000 36 of 2.5B 2 of 2 " in shown
    assert shown.endswith(f"1 run waits for team shared: graft review {agent.request()['id']}")
    token = agent.graft.post("tokens", name="theirs", role="reviewer", team="shared")["token"]
    with agent.graft.client(token) as theirs:
        assert {each["team"] for each in theirs.get("/api/budgets").json()["items"]} == {"shared"}
        asked = agent.request()
        tried = theirs.post(
            f"/api/approvals/{asked['id']}/approve", json={"digest": asked["digest"]}
        )
    assert "needs a token of the whole host" in message(tried)
    body = {"model": "balanced", "messages": [{"role": "user", "content": "hi"}]}
    refused = agent.graft.api.post("/v1/chat/completions", json=body)
    assert (refused.status_code, len(provider.requests)) == (403, 2)
    assert message(refused).endswith("See `graft budgets`, and teams.shared.budget.month_calls")
    assert agent.resume(run)["status"] == "succeeded"


def test_a_repair_stops_at_its_budget_and_asks_nobody(teams, provider):
    count = itertools.count()
    provider.script = lambda asked: call("read_file", path=f"{next(count)}.py")
    teams.agent("calls")
    agent = teams.hosts[0].add(repos.agent())
    agent.remote.commit({"pyproject.toml": "[project"})
    assert agent.run()["fallback"]
    assert agent.repair()["status"] == "staged"  # as a revert
    assert len(provider.requests) == 3
    assert agent.request()["kind"] == "patch"
    agent.graft.api.delete(f"/api/agents/{agent.name}")


@pytest.mark.parametrize("model", ["sonnet", "unpriced"])
def test_the_defaults_let_32_ordinary_calls_go_at_once(teams, provider, model):
    together = threading.Barrier(32, timeout=30)
    provider.script = lambda asked: (together.wait(), "done")[1]
    payload = {"calls": 32, "at_once": 32, "period": 1, "options": {"model": model}}
    assert teams.agent("usual").output(payload=payload) == ["stop"] * 32
    limits = {asked.get("max_tokens") for asked in provider.requests}
    assert limits <= ({None, 25_000} if model == "sonnet" else {None})


def test_a_cut_stream_keeps_its_reservation_and_a_refusal_costs_nothing(teams, provider):
    agent, options = teams.agent("usual"), {"max_tokens": 1_000, "stream": True}
    before = budget(agent)["spent"]["dollars"]
    provider.play(Failure(400))
    assert agent.run(payload={"options": options})["usage"]["cost_usd"] == 0
    assert budget(agent)["spent"]["dollars"] == before
    chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    provider.play(
        Verbatim([chunk | {"choices": [{"index": 0, "delta": {"content": "Half"}}]}]), Failure(400)
    )
    assert agent.run(payload={"options": options})["usage"]["cost_source"] == "unknown"
    assert budget(agent)["spent"]["dollars"] - before == pytest.approx(0.1, abs=0.001)


def test_a_call_that_is_never_attempted_holds_and_costs_nothing(teams):
    agent = teams.agent("usual")
    before = budget(agent)
    assert "needs MISSING" in agent.run(payload={"options": {"model": "keyless"}})["error"]
    assert budget(agent) == before


def test_a_stream_that_opens_late_and_is_turned_down_costs_nothing(teams, provider):
    provider.play(Failure(429))
    run = teams.agent("usual").run(payload={"options": {"model": "gemini", "stream": True}})
    assert (len(provider.requests), run["usage"]["cost_usd"]) == (2, 0)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": "2"}, {"max_tokens": -1}])
def test_a_count_that_cannot_be_reserved_for_is_refused(teams, provider, options):
    error = teams.agent("usual").run(payload={"options": options})["error"]
    assert ("must be a whole number above 0" in error, provider.requests) == (True, [])


def test_a_loop_pauses_and_may_be_allowed_to_go_on(teams, provider):
    agent = teams.agent("usual")
    run = agent.run(payload={"calls": 25, "period": 2})
    assert (run["status"], len(provider.requests)) == ("waiting", 20)
    assert "the same 2 model calls 10 times" in agent.request()["summary"]
    assert (agent.resume(run)["status"], len(provider.requests)) == ("succeeded", 25)


def test_a_runs_budget_covers_the_agents_that_it_calls(teams, provider):
    child = teams.agent("usual")
    body = f"host.ask('one')\nreturn host.call_agent({child.name!r}, '', payload={{'calls': 5}})"
    parent = child.graft.add(repos.agent(body, model_calls=5))
    parent.grant(agents=[child.name])
    run = parent.run()
    assert (run["status"], len(provider.requests)) == ("waiting", 4)
    assert f"the budget of {run['id']}" in child.request()["summary"]
    assert decide(child.graft, child.request()).is_success
    eventually(lambda: settled(parent, [run])[0]["status"] == "succeeded")
    assert len(provider.requests) == 6


def test_a_killed_hosts_reservation_still_counts_after_its_restart(teams, provider, biller):
    agent, biller.seconds, biller.longest = teams.agent("crash"), 1, 6_000
    run = agent.start(payload={"options": {"max_tokens": 6_000}})
    eventually(lambda: provider.requests)
    agent.graft.stop(kill=True)
    engine = sa.create_engine(f"sqlite:///{agent.graft.home}/graft.db", poolclass=sa.NullPool)
    with engine.begin() as connection:  # in place of waiting for its lease to end
        connection.execute(sa.text("UPDATE reservations SET expires_at = datetime('now')"))
    agent.graft.start()
    agent = teams.agent("crash")
    assert settled(agent, [run])[0]["status"] == "waiting"
    assert (len(biller.bills), 0.99 < biller.dollars <= 1) == (2, True)
