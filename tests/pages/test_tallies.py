import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlmodel import Session

from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Call, Run
from grafthost.web.pages.tallies import HOUR, Tallies
from tests.support.host import eventually

NOW = int(time.time()) // HOUR
HOURS = range(NOW - 48, NOW + 1)


def id_at(prefix, hour, number):
    return f"{prefix}_{(NOW - hour) * HOUR * 10**6 + number:013x}00000000"


def run(number, hour, status="succeeded", seconds=1, team="red"):
    began = datetime.fromtimestamp((NOW - hour) * HOUR, UTC)
    times = {"created_at": began, "finished_at": began + timedelta(seconds=seconds)}
    names = {"id": id_at("run", hour, number), "agent_id": "a", "agent": team, "team": team}
    return Run(event={}, status=status, **names, **times)


def call(number, owner, dollars, **route):
    usage = {"calls": 1, "cost_usd": dollars}
    fields = {"epoch": 1, "kind": "model", "digest": "", "request": {}}
    return Call(id=id_at("call", 30, number), owner=owner, route=route, usage=usage, **fields)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_runs_and_spend_are_counted_by_team_and_follow_a_run_that_ends_late(
    database, request, tmp_path
):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    rows = [run(n, 30, seconds=n + 1) for n in range(20)]
    rows += [run(0, 3, "waiting"), run(1, 3, "failed", team="blue"), run(0, 49)]
    step = run(20, 30, "failed").sqlmodel_update({"step": "build"})
    owner = rows[0].id
    rows += [
        step,
        call(0, step.id, 0.5, model="fast", served="balanced"),
        call(1, owner, None, model="fast"),
    ]
    rows += [call(2, "gateway:red", 0.25, model="fast"), call(3, owner, 9, run="its child")]
    with closing(Ledger(tmp_path, url)) as ledger, asyncio.Runner() as loop:
        tallies = Tallies(ledger)
        loop.run(ledger.write(Session.add_all, rows))
        eventually(lambda: loop.run(tallies.refresh(HOURS)))
        red, everyone = tallies.total(HOURS, "red"), tallies.total(HOURS, None)
        assert (red.runs, red.failures, everyone.runs, everyone.failures) == (21, 0, 22, 1)
        assert [red.latency(0.5), red.latency(0.95)] == pytest.approx([10, 19], rel=0.03)
        assert red.by_agent == {"red/red": 0.5, "red/(the gateway)": 0.25}
        assert (red.by_model, red.unpriced) == ({"balanced": 0.5, "fast": 0.25}, 1)
        assert tallies.total(HOURS, "blue").dollars == 0

        loop.run(ledger.write(Session.merge, run(0, 3, "failed")))
        eventually(
            lambda: loop.run(tallies.refresh(HOURS)) and tallies.total(HOURS, "red").failures
        )
