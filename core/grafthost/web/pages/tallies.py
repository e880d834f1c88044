"""Runs and spending, counted by the hour.

Counting happens in the background, and only while someone looks, so an event pays nothing for it.
An hour whose runs have all ended is counted once in the life of a host.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Mapped
from sqlmodel import Session, col, func

from grafthost.ledger import journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Call, Repair, Run, RunStatus
from grafthost.ledger.tables.columns import id_at
from grafthost.web.pages.filters import full_name

HOUR, KEPT_HOURS = 3600, 31 * 24
PATIENCE_SECONDS = 0.1  # after which a page shows what there is
SETTLING_SECONDS = 900  # for a call that began within an hour to be stored
REST = 50  # an hour that may still change rests this many times as long as it took to count
_STEP = 1.05  # latencies are kept in bins, each this much wider than the last


@dataclass
class Tally:
    runs: int = 0
    failures: int = 0
    unpriced: int = 0  # model calls
    latencies: Counter[int] = field(default_factory=Counter)
    by_agent: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    by_model: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @classmethod
    def total(cls, parts: Iterable["Tally"]) -> "Tally":
        total = cls()
        for part in parts:
            total.runs += part.runs
            total.failures += part.failures
            total.unpriced += part.unpriced
            total.latencies.update(part.latencies)
            for sums, more in ((total.by_agent, part.by_agent), (total.by_model, part.by_model)):
                for name, dollars in more.items():
                    sums[name] += dollars
        return total

    @property
    def dollars(self) -> float:
        return sum(self.by_model.values())

    def latency(self, share: float) -> float:
        """The seconds within which this share of the runs succeeded."""
        left = share * self.latencies.total()
        for bin, count in sorted(self.latencies.items()):
            if (left := left - count) <= 0:
                return _STEP**bin
        return 0


@dataclass
class _Hour:
    teams: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    has_unended_runs: bool = False
    good_until: float = math.inf


class Tallies:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._hours: dict[int, _Hour] = {}
        self._counting: asyncio.Task[None] | None = None

    async def refresh(self, hours: range) -> bool:
        """Whether all these hours, numbered from 1970, have a count."""
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(self._count_stale(hours))
        counting = self._counting
        if (await asyncio.wait([counting], timeout=PATIENCE_SECONDS))[0]:
            counting.result()
        return all(hour in self._hours for hour in hours)

    def total(self, hours: range, team: str | None) -> Tally:
        return Tally.total(
            tally
            for hour in self._hours.keys() & hours
            for name, tally in self._hours[hour].teams.items()
            if team in (None, name)
        )

    async def _count_stale(self, hours: range) -> None:
        now = time.time()
        self._hours = {
            number: hour for number, hour in self._hours.items() if number > now / HOUR - KEPT_HOURS
        }
        stale = [n for n in hours[::-1] if n not in self._hours or self._hours[n].good_until < now]
        # Neighbours within one day share a query.
        for _, span in groupby(enumerate(stale), lambda pair: (sum(pair), pair[1] // 24)):
            numbers = [number for _, number in span]
            self._hours |= await self._ledger.read(_count, range(numbers[-1], numbers[0] + 1))


def _count(session: Session, numbers: range) -> dict[int, _Hour]:
    began, hours = time.time(), {number: _Hour() for number in numbers}
    _count_runs(session, numbers, hours)
    _count_calls(session, numbers, hours)
    now = time.time()
    for number, hour in hours.items():
        if hour.has_unended_runs or began < (number + 1) * HOUR + SETTLING_SECONDS:
            hour.good_until = now + REST * (now - began)
    return hours


def _count_runs(session: Session, numbers: range, hours: dict[int, _Hour]) -> None:
    runs = select(
        col(Run.id), col(Run.team), col(Run.status), col(Run.created_at), col(Run.finished_at)
    ).where(_within(col(Run.id), "run", numbers), col(Run.step).is_(None))
    for id, team, status, created_at, finished_at in session.connection().execute(runs):
        hour = hours[_hour_of(id)]
        hour.has_unended_runs |= status in UNENDED
        tally = hour.teams[team]
        tally.runs += 1
        tally.failures += status in (RunStatus.FAILED, RunStatus.PARKED)
        if status == RunStatus.SUCCEEDED and finished_at:
            seconds = max((finished_at - created_at).total_seconds(), 0.001)
            tally.latencies[round(math.log(seconds, _STEP))] += 1


def _count_calls(session: Session, numbers: range, hours: dict[int, _Hour]) -> None:
    usage: Any = col(Call.usage)
    route: Any = col(Call.route)
    model = func.coalesce(route["served"].as_string(), route["model"].as_string())
    calls = (
        select(
            col(Call.id),
            func.coalesce(Run.team, Repair.team, func.replace(Call.owner, journal.GATEWAY, "")),
            func.coalesce(Run.agent, Repair.agent, "(the gateway)"),
            model,
            usage["cost_usd"].as_float(),
        )
        .outerjoin(Run, col(Run.id) == Call.owner)
        .outerjoin(Repair, col(Repair.id) == Call.owner)
        .where(_within(col(Call.id), "call", numbers))
        .where(model.is_not(None), usage["calls"].as_integer() > 0)
    )
    for id, team, agent, name, dollars in session.connection().execute(calls):
        tally = hours[_hour_of(id)].teams[team]
        tally.unpriced += dollars is None
        tally.by_agent[full_name(team, agent)] += dollars or 0
        tally.by_model[name] += dollars or 0


def _within(id: Mapped[str], prefix: str, hours: range) -> ColumnElement[bool]:
    first, last = (datetime.fromtimestamp(hour * HOUR, UTC) for hour in (hours.start, hours.stop))
    return (id >= id_at(prefix, first)) & (id < id_at(prefix, last))


def _hour_of(id: str) -> int:
    return int(id.partition("_")[2][:13], 16) // (HOUR * 10**6)
