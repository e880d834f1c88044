"""Each firing that DBOS would make, handed to the real `Schedules` on a clock of the test's."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from dbos._scheduler import _ScheduleEntry

from grafthost.fleet import schedules
from grafthost.ledger.database import Ledger, add
from grafthost.ledger.tables import Agent
from grafthost.repos.options import Schedule
from grafthost.triggers import cron

SPRING, AUTUMN = (
    datetime(2027, 3, 27, 23, 30, tzinfo=UTC),
    datetime(2027, 10, 30, 22, 30, tzinfo=UTC),
)


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with closing(Ledger(tmp_path_factory.mktemp("ledger"), None)) as ledger:
        yield ledger


def as_dbos_fires(schedule, start, end):
    row = dict.fromkeys(["schedule_id", "schedule_name", "workflow_name", "workflow_class_name"])
    row |= {"schedule": schedule.cron, "cron_timezone": schedule.timezone, "context": ""}
    entry = _ScheduleEntry(row, SimpleNamespace(deserialize=str), start)
    while entry.next_time < end:
        yield entry.next_time
        entry.advance()


def fire(ledger, monkeypatch, schedule, firings):
    """The times of the events, given when each firing was due and when it was handled."""
    events = {}

    async def submit(agent, event, identity):
        events.setdefault(identity, event.payload["scheduled_at"])

    async def main():
        agent = Agent(name=repr(firings), url="", schedules=[schedule.model_dump()])
        await ledger.write(add, agent)
        timers = schedules.Schedules(ledger, None, SimpleNamespace(submit=submit))
        for due_at, handled_at in firings:
            monkeypatch.setattr(schedules, "now", handled_at.astimezone(UTC).replace)
            await timers.fire(f"{agent.id}/{schedules.id_of(schedule)}", due_at)

    asyncio.run(main())
    return list(events.values())


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", SPRING, "03:00+02"),
        ("30 2 * * *", AUTUMN, "02:30+02"),
        ("0,30 2-3 * * *", SPRING, "03:00+02 03:30+02"),
        ("0,30 2-3 * * *", AUTUMN, "02:00+02 02:30+02 03:00+01"),
        ("15 * * * *", SPRING, "01:15+01 03:15+02 04:15+02 05:15+02"),
        ("15 * * * *", AUTUMN, "01:15+02 02:15+02 02:15+01 03:15+01"),
    ],
)
def test_both_changes_of_the_clocks(ledger, monkeypatch, expression, start, expected):
    schedule, end = Schedule(cron=expression, timezone="Europe/Paris"), start + timedelta(hours=4)
    due = list(as_dbos_fires(schedule, start, end))
    fired = fire(ledger, monkeypatch, schedule, list(zip(due, due, strict=True)))
    assert " ".join(each[11:16] + each[19:22] for each in fired) == expected
    foretold = takewhile(lambda time: time < end, cron.times_after(schedule, start))
    assert [each.astimezone(ZoneInfo("Europe/Paris")).isoformat() for each in foretold] == fired


def test_all_that_a_frozen_host_fires_late_is_one_event(ledger, monkeypatch):
    schedule, woken = Schedule(cron="0 * * * *"), SPRING + timedelta(hours=9)
    late = [(each, woken) for each in as_dbos_fires(schedule, SPRING, woken)]
    assert fire(ledger, monkeypatch, schedule, late) == ["2027-03-28T08:00:00+00:00"]


def test_the_last_missed_time_is_found_without_walking_through_the_rest():
    every_second, yearly = Schedule(cron="* * * * * *"), Schedule(cron="@yearly")
    assert cron.latest(every_second, SPRING, AUTUMN) == AUTUMN
    assert cron.latest(yearly, SPRING, AUTUMN) is None
    assert cron.latest(yearly, SPRING.replace(year=2020), AUTUMN) == datetime(
        2027, 1, 1, tzinfo=UTC
    )


@pytest.mark.parametrize("expression", ["0 0 31 2 *", "R 9 * * *", "soon"])
def test_what_names_no_fixed_time_is_refused(expression):
    with pytest.raises(ValueError, match="not a cron expression"):
        Schedule(cron=expression)
