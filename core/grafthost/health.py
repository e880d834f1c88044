"""Loads an agent's newest commits, and keeps the ledger's view of its health up to date."""

import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Literal, get_args

from sqlmodel import Session

from grafthost.common.addresses import Address
from grafthost.common.concurrency import Background, Shared
from grafthost.common.folders import digest
from grafthost.door.credentials import Credentials
from grafthost.errors import Unavailable
from grafthost.forges import Forges
from grafthost.guards.masking import Masker
from grafthost.ledger import agents, runs
from grafthost.ledger.database import Ledger
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, now
from grafthost.repair import records
from grafthost.repair.diagnosis import is_misregistered, missing_grant
from grafthost.repos.builds import Build, Builder
from grafthost.repos.failures import Broken, Kind
from grafthost.repos.heads import Unreachable
from grafthost.repos.needs import Needs
from grafthost.repos.registered import last_good, source_of
from grafthost.repos.sources import Pin, Release
from grafthost.runtime.pool import Loaded, Pool
from grafthost.runtime.provisions import provisions_to_serve
from grafthost.signals import causes, logs

REPORT_GRACE_SECONDS = 3
PINNED = "an operator pinned the agent to it"
Found = Release | Broken | Unavailable
# Given a way to load it, raises `Withheld` unless the build may serve.
Admit = Callable[[Agent, Build, Callable[[], Awaitable[Loaded]]], Awaitable[None]]
log = logging.getLogger(__name__)


class Withheld(Unavailable):
    """The commits load, but have not passed the evals that the policy requires."""

    def __init__(
        self, pins: tuple[Pin, ...], stage: Literal["running", "inconclusive", "failed"], why: str
    ) -> None:
        super().__init__("evals", f"{pins[0]} {why}")
        self.pins, self.stage = pins, stage


class Health:
    def __init__(
        self,
        ledger: Ledger,
        durable: Durable,
        builder: Builder,
        pool: Pool,
        forges: Forges,
        credentials: Credentials,
        admit: Admit,
    ) -> None:
        self._ledger = ledger
        self._durable = durable
        self._builder = builder
        self._pool = pool
        self._forges = forges
        self._credentials = credentials
        self._admit = admit
        self._reports = Background()
        self._promotions: Shared[None] = Shared()

    async def choose(self, agent: Agent) -> tuple[Loaded, str | None]:
        """What serves an event now, and if that is not the newest commit, why."""
        if agent.pinned:
            return await self.load(agent, Release.model_validate(agent.pinned)), PINNED
        try:
            return await self._load_newest(agent, now()), None
        except (Broken, Unavailable) as error:
            if isinstance(error, Unreachable):
                with suppress(Broken, Unavailable):
                    loaded = await self._load_last_fetched(agent, error.last_fetched)
                    return loaded, f"{error}; the last fetched commit served"
            if release := last_good(agent):
                with suppress(Broken, Unavailable):
                    return await self.load(agent, release), str(error)
            raise

    async def load_newest(self, agent: Agent, seen_at: datetime) -> Loaded:
        """Asks the remote, however lately it was asked."""
        self._builder.git.expire([agent.url])
        return await self._load_newest(agent, seen_at)

    def expect_push(self, agent: Agent, urls: Collection[str]) -> None:
        """An agent's hook reports a push to the repo with these URLs, so nothing is fresh."""
        self._builder.git.expire([agent.url, *urls])

    async def prepare_push(self, agent: Agent, urls: Collection[str]) -> None:
        """Load the new commit before an event needs it, for each agent that uses the repo."""
        repos = {Address.of(url).repo for url in urls}
        listed = await self._ledger.read(agents.listed, agent.team)
        for each in sorted(listed, key=lambda each: each.id != agent.id):
            skills = [pin.source.url for pin in good.pins] if (good := last_good(each)) else []
            if each.id == agent.id or repos & {Address.of(url).repo for url in [each.url, *skills]}:
                with suppress(Broken, Unavailable):
                    await self._load_newest(each, now())

    async def _load_last_fetched(self, agent: Agent, first: Pin) -> Loaded:
        """The repos that answer are at their newest, and the others as they were last seen."""
        stale = [first]
        while True:
            try:
                build = await self._builder.assemble(source_of(agent), stale)
            except Unreachable as error:
                stale.append(error.last_fetched)
            else:
                return await self._start_if_admitted(agent, build)

    async def _load_newest(self, agent: Agent, seen_at: datetime) -> Loaded:
        """Raises `Broken`, having started a repair, or `Unavailable`, which starts none."""
        build = None
        try:
            build = await self._builder.assemble(source_of(agent))
            loaded = await self._start_if_admitted(agent, build)
        except (Broken, Unavailable) as error:
            found = _diagnose(agent, error, build)
            await self._note(agent, seen_at, found, build)
            raise found from None
        if not agent.proven:
            await self.promote(agent, seen_at, loaded.release, proven=False)
        await self._note(agent, seen_at, loaded.release, build, loaded.worker.notes)
        return loaded

    async def _start_if_admitted(self, agent: Agent, build: Build) -> Loaded:
        start = partial(self._start, agent, build)
        await self._admit(agent, build, start)
        return await start()

    async def _start(self, agent: Agent, build: Build, known_good: Sequence[str] = ()) -> Loaded:
        provisions = await provisions_to_serve(agent, self._credentials)
        return await self._pool.load(agent.id, build, known_good, provisions)

    async def load(self, agent: Agent, release: Release) -> Loaded:
        build = await self._builder.as_pinned(release.pins)
        return await self._start(agent, build, release.packages)

    async def keep_for_runs(self, agent: Agent, release: Release) -> None:
        """A run may wait for longer than the cache, or a remote that is force-pushed, keeps it."""
        for pin in release.pins:
            if not await self._ledger.read(agents.holds_for_runs, agent.id, pin.commit):
                await self._ledger.write(
                    agents.keep_for_runs, agent.id, await self._builder.git.packs(pin)
                )

    async def promote(
        self, agent: Agent, seen_at: datetime, release: Release, proven: bool
    ) -> None:
        async def keep() -> None:
            packs = await self._builder.git.packs(*release.pins)
            described = release.model_dump(mode="json")
            await self._ledger.write(agents.promote, agent.id, seen_at, described, packs, proven)

        if (
            agent.registered
            and not agent.pinned
            and (last_good(agent), agent.proven) != (release, proven)
        ):
            await self._promotions.join((agent.id, release, proven), keep)

    async def _note(
        self,
        agent: Agent,
        seen_at: datetime,
        found: Found,
        build: Build | None,
        notes: Sequence[str] = (),
    ) -> None:
        condition = _condition(found)
        # Also for a build that does not load, as a grant that it lacks may be why.
        if build and (condition != agent.condition or not agent.needs):
            needs = Needs.of(build, list(notes)).model_dump(mode="json")
            if needs != agent.needs:
                await self._ledger.write(agents.note_needs, agent.id, needs)
        if not agent.registered or condition == agent.condition:
            return
        due = await self._ledger.write(_record, agent, seen_at, found, condition)
        if due is None:
            return
        for work in due:
            await self._durable.start(work)
        if isinstance(found, Release):
            for pin in found.pins:
                self._reports.start(self._forges.report(pin, loads=True, description="It loads."))
            return
        with logs.about(agent.team, agent.name):
            log.warning("%s: %s", agent.name, found)
        if isinstance(found, Broken):
            self._report_failure(found.failure.origin, found.failure.message)
        elif isinstance(found, Withheld) and found.stage == "failed":
            self._report_failure(found.pins[0], str(found))

    def _report_failure(self, pin: Pin, why: str) -> None:
        self._reports.start(self._forges.report(pin, loads=False, description=Masker().mask(why)))

    async def close(self) -> None:
        await self._reports.finish(REPORT_GRACE_SECONDS)


def _diagnose(
    agent: Agent, error: Broken | Unavailable, build: Build | None
) -> Broken | Unavailable:
    if isinstance(error, Broken) and is_misregistered(agent, error.failure):
        return Unavailable(error.kind, str(error))
    if isinstance(error, Broken) and build:
        return missing_grant(agent, error.failure, Needs.of(build, []).requests) or error
    return error


def _pins(found: Found) -> tuple[Pin, ...]:
    if isinstance(found, Broken):
        return found.failure.pins
    return found.pins if isinstance(found, Release | Withheld) else ()


def _condition(found: Found) -> str:
    if isinstance(found, Withheld):
        return digest([pin.commit for pin in found.pins], found.stage)
    if isinstance(found, Unavailable):
        return digest(str(found)) if found.kind in ("grant", *get_args(Kind)) else found.kind
    if isinstance(found, Release):
        return digest([pin.commit for pin in found.pins])
    return digest([pin.commit for pin in found.failure.pins], found.kind)


def _record(
    session: Session, agent: Agent, seen_at: datetime, found: Found, condition: str
) -> list[Work] | None:
    """Store the news together with the work that it makes due. None if it is no longer news."""
    loads, pins = isinstance(found, Release), _pins(found)
    head, problem = pins[0].commit if pins else agent.head, None if loads else str(found)
    if not agents.note_head(
        session, agent.id, seen_at, head=head, problem=problem, condition=condition
    ):
        return None
    if pins:
        records.supersede(
            session, agent.id, "the branch has moved on since the patch was staged", pins, loads
        )
    if isinstance(found, Release):
        return list(
            map(Work.of, runs.unpark(session, agent.id, found.model_dump(mode="json")["pins"]))
        )
    if isinstance(found, Withheld) and found.stage != "inconclusive":
        if found.stage == "failed":
            causes.note_broken(session, agent, str(found), condition)
        return []
    if isinstance(found, Unavailable):
        causes.note_unavailable(session, agent, found)
        return []
    causes.note_broken(session, agent, str(found), condition)
    repair = records.open_for(session, agent, found.failure)
    return [Work.of(repair)] if repair else []
