"""A team's routine check. It costs nothing and says nothing, unless it finds something new."""

import asyncio
import time
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlmodel import Session, col, select

from grafthost.common.addresses import Address
from grafthost.common.formats import validate
from grafthost.common.text import one_line, shortened
from grafthost.door.models import Models
from grafthost.errors import GraftError
from grafthost.forges import Forges
from grafthost.goals.conductor import Conductor
from grafthost.goals.shapes import Goal
from grafthost.heartbeat import checks, watchlist
from grafthost.heartbeat.flags import Brief, Flag, Suggested
from grafthost.heartbeat.reflection import reflect
from grafthost.heartbeat.watchlist import Lookout
from grafthost.ledger import agents, audit
from grafthost.ledger.database import Ledger, add_unless_present
from grafthost.ledger.leases import lease
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import DEFAULT_TEAM, Agent, Pulse, Run, now
from grafthost.prompts.consulting import Consultation
from grafthost.repos.options import Schedule
from grafthost.repos.registered import source_of
from grafthost.repos.sources import Source
from grafthost.repos.store import GitStore
from grafthost.settings import Settings
from grafthost.signals.alerts import raise_alert
from grafthost.triggers import cron

NAME = "heartbeat"
FLAG_CHARACTERS = 500


class Reading(BaseModel):
    team: str
    flags: list[Flag]  # the new ones first
    next_at: datetime | None
    brief: Brief | None  # the latest
    was_sent: bool = False  # whether that was just now


class Heartbeat:
    def __init__(
        self,
        ledger: Ledger,
        models: Models,
        settings: Settings,
        git: GitStore,
        forges: Forges,
        goals: Conductor,
    ) -> None:
        self._ledger, self._models, self._settings = ledger, models, settings
        self._git, self._forges, self._goals = git, forges, goals
        self._schedules = {
            team: validate(
                Schedule, own.model_dump(include={"cron", "timezone"}), f"{NAME} of {team}"
            )
            for team in {DEFAULT_TEAM, *settings.teams}
            if (own := settings.heartbeat_of(team)).cron
        }

    async def beat_due(self) -> None:
        for team in self._schedules:
            pulse = await self._ledger.look_up(Session.get, Pulse, team)
            # Claimed first, so a beat that fails is not paid for again and again until the next.
            if (pulse is None or self._is_due(pulse)) and await self._ledger.write(
                self._claim, team
            ):
                await self.beat(team)

    async def read(self, team: str) -> Reading:
        """Check, but spend, send and remember nothing."""
        return (await self._check(await self._pulse(team)))[0]

    async def beat(self, team: str) -> Reading:
        async with lease(self._ledger, f"{NAME} {team}"):
            pulse = await self._pulse(team)
            reading, heads = await self._check(pulse)
            news: dict[str, Any] = {"heads": heads}
            if any(flag.is_new for flag in reading.flags):
                brief = await self._write_brief(pulse, reading.flags)
                reading.brief, reading.was_sent = brief, True
                causes = (cause for flag in brief.flags for cause in flag.causes)
                news |= {
                    "told": pulse.told | dict.fromkeys(causes, time.time()),
                    "goals": [*pulse.goals, *(each.run for each in brief.goals)],
                    "last_brief": brief.model_dump(mode="json"),
                }
            await self._ledger.write(_record, reading, news)
        return reading

    async def _pulse(self, team: str) -> Pulse:
        """Without what it is time to forget."""
        pulse = await self._ledger.read(Session.get, Pulse, team) or Pulse(team=team)
        since = checks.ago(self._settings.heartbeat_of(team).repeat_hours).timestamp()
        pulse.told = {cause: at for cause, at in pulse.told.items() if at > since}
        pulse.goals = list(await self._ledger.read(_unended, pulse.goals))
        return pulse

    async def _check(self, pulse: Pulse) -> tuple[Reading, dict[str, str]]:
        team, treasury = pulse.team, self._models.treasury
        flags = await self._ledger.read(checks.check, self._settings, treasury, team, pulse.goals)
        lookout = Lookout(self._ledger, self._git, self._forges, team, pulse.heads, pulse.told)
        watches, today = self._settings.heartbeat_of(team).watch, now().date()
        looks = (lookout.look_at(each) for each in watches if (each.due or today) <= today)
        flags += filter(None, await asyncio.gather(*looks))
        for flag in flags:
            safe = self._models.secrets.redact(flag.text, team)
            flag.text = shortened(one_line(safe), FLAG_CHARACTERS)
            flag.is_new = not pulse.told.keys() >= set(flag.causes)
        flags.sort(key=lambda flag: not flag.is_new)
        next_at = self._next(team, now())
        reading = Reading(team=team, flags=flags, next_at=next_at, brief=pulse.last_brief)
        return reading, lookout.seen

    async def _write_brief(self, pulse: Pulse, flags: list[Flag]) -> Brief:
        brief, own = Brief(at=now(), flags=flags), self._settings.heartbeat_of(pulse.team)
        if not (own.model and self._models.names):
            return brief
        consultation = Consultation(self._ledger, self._models, self._settings, pulse.team)
        try:
            repos = await self._open_to_goals(pulse) if own.suggestions else {}
            reflection = await reflect(consultation, own.model, flags, repos)
            brief.reflection = reflection.brief
            for each in reflection.goals[: own.suggestions]:
                goal = Goal(text=each.text, suggested_by=NAME)
                try:
                    run = await self._goals.start(repos[each.repo], goal)
                    brief.goals.append(Suggested(**dict(each), run=run.id))
                except GraftError as error:
                    brief.notes.append(f"No goal could be suggested for {each.repo}: {error}")
        except GraftError as error:
            brief.notes.append(f"This brief is not whole: {error}")
        brief.usage = consultation.usage
        return brief

    async def _open_to_goals(self, pulse: Pulse) -> dict[str, Source]:
        """The team's agents and watched repos, but for those where a suggestion is under way."""
        fleet = await self._ledger.read(agents.listed, pulse.team)
        repos = {each.name: source_of(each) for each in fleet}
        for watch in self._settings.heartbeat_of(pulse.team).watch:
            if watch.repo:
                repos[watch.repo] = watchlist.source_of(watch, pulse.team)
        taken = (await self._ledger.read(_unended, pulse.goals)).values()
        return {
            name: each for name, each in repos.items() if Address.of(each.url).repo not in taken
        }

    def _next(self, team: str, after: datetime) -> datetime | None:
        schedule = self._schedules.get(team)
        return next(cron.times_after(schedule, after), None) if schedule else None

    def _is_due(self, pulse: Pulse) -> bool:
        due = self._next(pulse.team, pulse.scheduled_at)
        return due is not None and due <= now()

    def _claim(self, session: Session, team: str) -> bool:
        """One host gets each beat, and one beat stands for all that were missed."""
        pulse = _locked(session, team)
        if is_due := self._is_due(pulse):
            pulse.scheduled_at = now()
        return is_due


def _locked(session: Session, team: str) -> Pulse:
    return session.get(Pulse, team, with_for_update=True) or add_unless_present(
        session, Pulse(team=team), col(Pulse.team) == team
    )


def _unended(session: Session, ids: list[str]) -> dict[str, tuple[str, ...]]:
    """Each of these goals that has not ended, with its repo."""
    query = select(Run.id, Agent.url).join(Agent, col(Agent.id) == Run.agent_id)
    found = session.exec(query.where(col(Run.id).in_(ids), col(Run.status).in_(UNENDED)))
    return {id: Address.of(url).repo for id, url in found}


def _record(session: Session, reading: Reading, news: dict[str, Any]) -> None:
    team = reading.team
    _locked(session, team).sqlmodel_update(news)
    if reading.was_sent and (brief := reading.brief):
        raise_alert(session, NAME, team=team, message=brief.message, key=str(brief.at))
        audit.record(session, "heartbeat.brief", team, team=team, goals=len(brief.goals))
