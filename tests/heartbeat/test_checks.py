from contextlib import closing
from datetime import timedelta
from uuid import uuid4

import pytest
from sqlmodel import Session

from grafthost.budgets.treasury import Treasury
from grafthost.common.formats import validate
from grafthost.errors import GraftError
from grafthost.heartbeat.checks import check
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Account, Agent, Approval, Run, now
from grafthost.ledger.tables.columns import id_at
from grafthost.settings import Settings


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with closing(Ledger(tmp_path_factory.mktemp("ledger"), None)) as ledger:
        yield ledger


class Team:
    def __init__(self, ledger, session):
        self.ledger, self.session = ledger, session

    def agent(self, name, team="default", **fields):
        self.session.add(agent := Agent(name=name, team=team, url="/", **fields))
        return {"agent_id": agent.id, "agent": name, "team": team}

    def runs(self, agent, count, status, hours=0, commit="c1", **fields):
        for _ in range(count):
            at, release = now() - timedelta(hours=hours), {"pins": [{"commit": commit}]}
            given = {"status": status, "release": release, "error": "boom", **agent, **fields}
            id = id_at("run", at) + uuid4().hex[:8]
            self.session.add(Run(id=id, event={}, created_at=at, **given))

    def ask(self, agent, hours, **fields):
        given = {"created_at": now() - timedelta(hours=hours), **agent, **fields}
        self.session.add(Approval(kind="write", summary="", subject={}, digest="", **given))

    def spend(self, holder, days_ago, **spent):
        id = f"{holder} {now().date() - timedelta(days_ago)}"
        self.session.add(Account(id=id, spent={"calls": 1} | spent, keep_until=now()))

    def flags(self, own_goals=(), **heartbeat):
        settings = Settings(heartbeat=heartbeat)
        return check(self.session, settings, Treasury(self.ledger, settings), "default", own_goals)

    def texts(self, **heartbeat):
        return [each.text for each in self.flags(**heartbeat)]


@pytest.fixture
def team(ledger):
    with Session(ledger.writer) as session:  # which is rolled back
        yield Team(ledger, session)


def test_failures_must_be_many_recent_real_and_the_teams_own(team):
    shaky, busy, rare, mended = map(team.agent, ["shaky", "busy", "rare", "mended"])
    team.runs(shaky, 3, "failed")
    team.runs(shaky, 5, "succeeded")
    team.runs(shaky, 9, "aborted")
    team.runs(busy, 3, "failed")
    team.runs(busy, 10, "succeeded")
    team.runs(rare, 2, "failed")
    team.runs(rare, 3, "failed", forked_from="run_1")
    team.runs(mended, 3, "failed", hours=25)
    team.runs(team.agent("theirs", team="red"), 3, "failed")
    team.runs(team.agent("tried", registered=False), 3, "failed")
    (first,) = team.flags()
    assert first.text.startswith("shaky failed 3 of 8 runs in 24 h, last run_")
    assert len(team.flags(failures=2, failure_rate=0.1, window_hours=48)) == 4

    team.runs(shaky, 1, "failed")
    assert team.flags()[0].causes == first.causes
    team.runs(shaky, 1, "failed", commit="c2")
    assert team.flags()[0].causes != first.causes


def test_parked_events_and_stale_requests_are_flagged_by_agent(team):
    ours, theirs = team.agent("ours"), team.agent("theirs", team="red")
    for agent in (ours, theirs):
        team.runs(agent, 2, "parked", hours=100)
        team.ask(agent, 30)
    team.ask(ours, 23)
    team.ask(ours, 30, status="approved")
    team.ask(ours, 30, run_id="run_suggested")
    parked, stale = team.texts(own_goals=["run_suggested"])
    assert parked.startswith("ours has 2 events parked since 20")
    assert stale.startswith("ours has 1 request undecided since 20")


def test_spend_is_flagged_near_a_budget_and_when_it_leaps(team):
    agent = team.agent("thrifty", policy={"budget": {"day_calls": 10}})
    team.spend(agent["agent_id"], 1, calls=8)
    team.spend(agent["agent_id"], 0, calls=7)
    team.spend("team default", 0, dollars=9, tokens=900_000)
    near = f"8 calls of 10 calls went from the budget of thrifty for {now().date() - timedelta(1)}"
    assert team.texts() == [near]  # with no past, nothing is unusual
    team.spend("team default", 3, dollars=2, tokens=10)
    team.spend("team default", 7, dollars=4, tokens=10)
    assert team.texts() == [f"the team spent $9.00 on {now().date()}, against a usual $3.00", near]
    assert team.texts(spend_factor=4, budget_share=0.9) == []


@pytest.mark.parametrize(
    ("watch", "fault"),
    [
        ({}, "needs a repo or an agent"),
        ({"repo": "/r", "agent": "a"}, "needs a repo or an agent"),
        ({"agent": "a", "labels": []}, "`labels` needs `repo`"),
        ({"repo": "/r", "label": ["bug"]}, "did you mean 'labels'"),
        ({"repo": "acme/shop"}, "neither a git URL nor an absolute path"),
        ({"repo": "/r", "labels": [""]}, "at least 1 character"),
    ],
)
def test_a_watch_that_makes_no_sense_is_refused(watch, fault):
    with pytest.raises(GraftError, match=fault):
        validate(Settings, {"heartbeat": {"watch": [watch]}}, "graft.toml")
