"""Keeps DBOS's schedules the same as the agents' own, and turns each firing into an event."""

import logging
from collections.abc import Set
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, delete, select, update

from grafthost.common.folders import digest
from grafthost.errors import Busy, GraftError, NotFound
from grafthost.flow import Flow
from grafthost.ledger import agents, audit
from grafthost.ledger.database import Ledger, add_unless_present, get
from grafthost.ledger.durable import Durable, Timer
from grafthost.ledger.tables import Agent, now
from grafthost.ledger.tables.hooks import ScheduleMark
from grafthost.repos.options import Schedule
from grafthost.triggers import cron
from grafthost.triggers.events import Event

MOST_PER_AGENT = 64
LATE = timedelta(seconds=5)  # after which a time is taken to have been missed
log = logging.getLogger(__name__)


class Schedules:
    def __init__(self, ledger: Ledger, durable: Durable, flow: Flow) -> None:
        self._ledger = ledger
        self._durable = durable
        self._flow = flow

    async def synchronise(self) -> None:
        """DBOS would fire every missed time or none, so the one that is owed is fired here."""
        marks = await self._ledger.read(_marks)
        wanted = await self._ledger.read(_wanted)
        if marks.keys() != wanted.keys():
            await self._ledger.write(_keep_marks, wanted.keys(), marks.keys())
        await self._durable.keep_timers(
            {name: Timer(each.cron, each.timezone) for name, each in wanted.items()}
        )
        for name in marks.keys() & wanted.keys():
            if missed := cron.latest(wanted[name], marks[name], now() - LATE):
                await self.fire(name, missed)

    async def fire(self, name: str, due_at: datetime) -> None:
        agent = await self._ledger.read(lambda session: session.get(Agent, name.partition("/")[0]))
        schedule = _of(agent).get(name) if agent else None
        if not (agent and schedule) or cron.is_repeat(schedule, due_at := due_at.astimezone(UTC)):
            return
        if now() - due_at > LATE:  # all that were missed become the last, which runs once
            due_at = cron.latest(schedule, due_at, now()) or due_at
        if not agent.is_paused:
            local = due_at.astimezone(ZoneInfo(schedule.timezone))
            payload = {"scheduled_at": local.isoformat(), "cron": schedule.cron}
            event = Event(source="schedule", type="tick", text=schedule.text, payload=payload)
            try:
                await self._flow.submit(agent, event, f"{name} {due_at.timestamp()}")
            except Busy as error:  # so it stays owed
                log.warning("a schedule of %s must wait: %s", agent.name, error)
                return
        await self._ledger.write(_settle, name, due_at)


def id_of(schedule: Schedule) -> str:
    return digest(schedule.model_dump())[:16]


def of_manifest(agent: Agent) -> list[Schedule]:
    return list(map(Schedule.model_validate, agent.needs.get("schedules", ())))


def of_operator(agent: Agent) -> list[Schedule]:
    return list(map(Schedule.model_validate, agent.schedules))


def add(session: Session, agent_id: str, schedule: Schedule) -> None:
    agent = get(session, Agent, agent_id, lock=True)
    if schedule in of_operator(agent):
        return
    if len(agent.schedules) >= MOST_PER_AGENT:
        raise GraftError(f"{agent.name} has {MOST_PER_AGENT} schedules, which is the limit")
    agent.schedules = [*agent.schedules, schedule.model_dump()]
    name = f"{agent.id}/{id_of(schedule)}"  # owed from now, though its timer starts a little later
    add_unless_present(session, ScheduleMark(name=name), col(ScheduleMark.name) == name)
    audit.record(session, "schedule.add", agent.name, team=agent.team, **schedule.model_dump())


def remove(session: Session, agent_id: str, id: str) -> None:
    agent = get(session, Agent, agent_id, lock=True)
    kept = [each.model_dump() for each in of_operator(agent) if id_of(each) != id]
    if len(kept) == len(agent.schedules):
        if id in map(id_of, of_manifest(agent)):
            raise GraftError(f"that schedule is in {agent.name}'s manifest, so remove it there")
        raise NotFound(f"{agent.name} has no schedule {id!r}")
    agent.schedules = kept
    audit.record(session, "schedule.remove", agent.name, team=agent.team, schedule=id)


def _of(agent: Agent) -> dict[str, Schedule]:
    schedules = [*of_manifest(agent), *of_operator(agent)]
    return {f"{agent.id}/{id_of(each)}": each for each in schedules}


def _wanted(session: Session) -> dict[str, Schedule]:
    return {name: each for agent in agents.listed(session) for name, each in _of(agent).items()}


def _marks(session: Session) -> dict[str, datetime]:
    return dict(session.exec(select(ScheduleMark.name, ScheduleMark.settled_until)).all())


def _keep_marks(session: Session, wanted: Set[str], held: Set[str]) -> None:
    session.exec(delete(ScheduleMark).where(col(ScheduleMark.name).in_(held - wanted)))
    for name in wanted - held:
        add_unless_present(session, ScheduleMark(name=name), col(ScheduleMark.name) == name)


def _settle(session: Session, name: str, until: datetime) -> None:
    behind = col(ScheduleMark.name) == name, col(ScheduleMark.settled_until) < until
    session.exec(update(ScheduleMark).where(*behind).values(settled_until=until))
