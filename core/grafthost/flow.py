"""From an event to a result, and from a broken push to a mended one.

1. `submit` stores the event. From then on it survives any crash, and `attempt` is called for it.
2. `_run` has `health` choose the commits: the newest if they load, or else the last good ones. With
   neither, the run is parked. Either way `health` has by then started a repair.
3. `execution` runs the agent in a fork, whose only way out is the door.
4. `endings` records the result. A run that needs a person ends here too, until `decisions` queues
   it again and its journal answers all that it had already asked.
5. Meanwhile `repair` stages a patch with its evidence. On approval `deliveries` pushes it and
   calls `recheck`, which sets the parked runs going.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlmodel import Session

from grafthost import endings, grants
from grafthost.common.concurrency import Background, Shared
from grafthost.common.folders import digest
from grafthost.common.outages import OUTAGES
from grafthost.common.stages import Stopwatches
from grafthost.endings import Ending, Ripples
from grafthost.errors import Refused, Unavailable
from grafthost.execution import Executor
from grafthost.health import Health
from grafthost.ledger import agents, audit, runs
from grafthost.ledger.backlog import Backlog
from grafthost.ledger.database import Ledger, get, new_row
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, Run, RunStatus, now
from grafthost.live import Live
from grafthost.repos.failures import Broken
from grafthost.repos.sources import Release
from grafthost.settings import Limits
from grafthost.signals.watch import Signals
from grafthost.triggers.events import Event
from grafthost.under_way import UnderWay

# A run that takes the host down each time it starts must not do so for ever.
MAX_INTERRUPTIONS = 20
FIRST_BACKOFF_SECONDS, BACKOFF_FACTOR = 2, 4
log = logging.getLogger(__name__)


class Flow:
    def __init__(
        self,
        ledger: Ledger,
        durable: Durable,
        health: Health,
        executor: Executor,
        live: Live,
        signals: Signals,
        under_way: UnderWay,
        limits: Limits,
    ) -> None:
        self._live = live
        self._signals = signals
        self._ledger = ledger
        self._durable = durable
        self._health = health
        self._executor = executor
        self._under_way = under_way
        self._limits = limits
        self.backlog = Backlog(limits.backlog, limits.backlog_per_agent)
        self.preparing: Stopwatches[str] = Stopwatches()  # by run
        self._rechecks: Shared[None] = Shared()
        self._background = Background()

    async def submit(
        self,
        agent: Agent,
        event: Event,
        identity: str | None = None,
        *,
        note: runs.Note | None = None,
        is_awaited: bool = False,
        **lineage: Any,
    ) -> Run:
        """Store the event, for good. An `identity` that was seen before gives that time's run.

        If it `is_awaited`, its sender is told nothing before the write that ends it.
        """
        new = self.draft(agent, event, identity, **lineage)

        def accept(session: Session) -> Run:
            stored = runs.accept(session, new, self.backlog)
            if note:
                note(session, stored)
            return stored

        run = await (self._ledger.jot if is_awaited else self._ledger.write)(accept)
        if run is new:
            await self.start([run])
        return run

    def draft(self, agent: Agent, event: Event, identity: str | None, **lineage: Any) -> Run:
        return new_row(
            Run,
            agent_id=agent.id,
            agent=agent.name,
            team=agent.team,
            event=self._ledger.redact(dict(event), agent.team),
            thread=event.thread and digest(agent.id, event.thread),
            thread_name=event.thread and event.thread[: runs.THREAD_NAME_CHARACTERS],
            dedupe_key=None if identity is None else digest(agent.id, identity),
            **lineage,
        )

    async def attempt(self, run: Run, agent: Agent | None) -> None:
        """Take a stored run as far as it can go, waiting out the failures that may pass."""
        while True:
            with self._signals.running(run), self._live.transcribing(run):
                ending = await self._try(run, agent)
                if ending is None:  # it was aborted, or another host has it
                    return None
                if not (ending.may_pass and run.retries < self._limits.retries):
                    return await self._end(run, ending)
            pause = FIRST_BACKOFF_SECONDS * BACKOFF_FACTOR**run.retries
            if not await self._ledger.write(runs.set_back, run, ending.result["error"]):
                return None
            await asyncio.sleep(pause)

    async def _try(self, run: Run, agent: Agent | None) -> Ending | None:
        if agent is None:
            return Ending.host_fault("its agent was removed")
        if run.epoch - run.attempt - run.retries >= MAX_INTERRUPTIONS:
            return Ending.host_fault(f"it was interrupted {MAX_INTERRUPTIONS} times")
        try:
            is_conducted = run.step or (run.event["source"] == "goal" and not agent.registered)
            return await (self._conduct if is_conducted else self._run)(run, agent)
        except OUTAGES:
            raise
        except Exception as error:
            log.exception("%s met a fault in the host", run.id)
            kind = type(error).__name__
            return Ending.host_fault(f"a fault in the host, whose log says more: {kind}")

    async def _run(self, run: Run, agent: Agent) -> Ending | None:
        is_live = agent.registered and not run.forked_from  # and not an experiment
        try:
            with self.preparing.timing(run.id) as watch:
                if run.release:  # a replay stays on its commits
                    seen_at, fallback = run.created_at, run.fallback
                    loaded = await self._health.load(agent, Release.model_validate(run.release))
                else:
                    seen_at = now()
                    loaded, fallback = await self._health.choose(agent)
        except (Broken, Unavailable) as error:
            if run.release and error.kind == "ref":  # waiting would not bring it back
                return Ending.host_fault(f"{error}; for the newest commit: graft retry {run.id}")
            return Ending.unloadable(error, watch.after(run.stages), is_live=is_live)

        pinned = {
            "release": loaded.release.model_dump(mode="json"),
            "fallback": fallback,
            "notes": list(dict.fromkeys([*loaded.worker.notes, *run.notes])),
            "stages": watch.after(run.stages),
        }
        if not await self._ledger.jot(runs.begin, run, **pinned):
            return None
        ending = Ending.of(
            *await self._executor.execute(run, agent, loaded, partial(self._delegate, run)),
            is_live=is_live,
        )
        if ending.hold:
            await self._health.keep_for_runs(agent, loaded.release)
        if is_live and ending.status == RunStatus.SUCCEEDED and not (fallback or ending.defect):
            await self._health.promote(agent, seen_at, loaded.release, proven=True)
        return ending

    async def _conduct(self, run: Run, agent: Agent) -> Ending | None:
        """A goal, or a step of a graph, has no code to load: `goals` is its program."""
        if not await self._ledger.jot(runs.begin, run):
            return None
        delegate = partial(self._delegate, run)
        return Ending.of(*await self._executor.execute(run, agent, None, delegate), is_live=True)

    async def callee(self, parent: Run, name: str) -> Agent:
        """The agent of this name, if the run may call it."""
        caller = await self._ledger.look_up(get, Agent, parent.agent_id)
        if name not in caller.grants.get("agents", ()):
            line = grants.command(caller.name, "--agent", name)
            raise Refused(f"{caller.name} may not call {name}. To allow it: {line}")
        if parent.depth >= self._limits.call_depth:
            raise Refused(f"agents may call each other only {self._limits.call_depth} deep")
        called = await self._ledger.look_up(agents.named, name, parent.team)
        if called.is_paused:
            raise Refused(f"{name} is paused")
        return called

    async def _delegate(
        self, parent: Run, name: str, fields: dict[str, Any], identity: str, note: runs.Note
    ) -> Run:
        return await self.submit(
            await self.callee(parent, name),
            Event(source="agent", type=parent.agent, **fields),
            identity,
            note=note,
            depth=parent.depth + 1,
            **runs.descent_from(parent),
        )

    async def recheck(self, agent: Agent) -> None:
        """Look at the repo without an event. If it loads, the runs that were parked go again."""
        with suppress(Broken, Unavailable):
            release = (await self._health.load_newest(agent, now())).release
            if not agent.pinned:
                await self._unpark(agent, release)
        with suppress(Broken, Unavailable):
            if agent.pinned:
                await self._unpark(agent, (await self._health.choose(agent))[0].release)

    async def _unpark(self, agent: Agent, loads: Release) -> None:
        pins = loads.model_dump(mode="json")["pins"]
        await self.start(await self._ledger.write(runs.unpark, agent.id, pins))

    async def recheck_troubled(self) -> None:
        for agent in await self._ledger.read(runs.agents_in_trouble):
            self._background.start(self._rechecks.join(agent.id, partial(self.recheck, agent)))

    async def close(self) -> None:
        await self._background.finish()

    async def start(self, queued: Iterable[Run]) -> None:
        for run in queued:
            await self._durable.start(Work.of(run))

    async def abort(self, id: str, reason: str) -> Run:
        def end(session: Session, emitted: str) -> Ripples:
            ripples = endings.abort(session, id, reason, emitted)
            audit.record(session, "run.abort", id, team=ripples.aborted[0].team, reason=reason)
            return ripples

        ripples = await self._ledger.write(end, self._live.emitted(id))
        await self._spread(ripples)
        return ripples.aborted[0]

    async def _end(self, run: Run, ending: Ending) -> None:
        if ripples := await self._ledger.write(ending.record, run, self._live.emitted(run.id)):
            self._live.announce(run)
            self._signals.stopped(run)
            await self._spread(ripples)

    async def _spread(self, ripples: Ripples) -> None:
        for run in ripples.aborted:
            self._under_way.stop(run.id)
            self._live.announce(run)
            self._signals.stopped(run)
        for work in ripples.due:
            await self._durable.start(work)
