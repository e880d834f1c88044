"""The whole story: an event becomes a run; a broken commit, a repair; an approval, a push."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from grafthost.approvals import inbox
from grafthost.concurrency import Shared
from grafthost.door.models import Models
from grafthost.door.visit import Visit
from grafthost.errors import Conflict, GraftError, Unavailable
from grafthost.folders import digest
from grafthost.health import Health
from grafthost.ledger import runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Delivery, Run, RunStatus, now
from grafthost.live import Live
from grafthost.repair import records
from grafthost.repair.publishing import publish
from grafthost.repair.workshop import Workshop
from grafthost.repos.failures import Broken
from grafthost.repos.sources import Release
from grafthost.repos.store import GitStore
from grafthost.runtime.forks import Outcome
from grafthost.runtime.pool import Loaded
from grafthost.settings import Limits
from grafthost.triggers.events import Event

# A run that takes the host down each time it starts must not do so for ever.
MAX_STARTS = 20
log = logging.getLogger(__name__)


class Flow:
    def __init__(
        self,
        ledger: Ledger,
        durable: Durable,
        git: GitStore,
        health: Health,
        models: Models,
        workshop: Workshop,
        limits: Limits,
    ) -> None:
        self.live = Live(ledger)
        self._ledger = ledger
        self._durable = durable
        self._git = git
        self._health = health
        self._models = models
        self._limits = limits
        self._slots = asyncio.Semaphore(limits.concurrent_runs)
        self._under_way: dict[str, asyncio.Task[None]] = {}
        self._pushes: Shared[Approval] = Shared()
        durable.handlers = {
            "run": self._see_through,
            "repair": workshop.repair,
            "publish": self.push,
        }

    async def submit(self, agent: Agent, event: Event, identity: str | None = None) -> Run:
        """Store the event, for good. An `identity` that was seen before gives that time's run."""
        dedupe_key = None if identity is None else digest(agent.id, identity)
        new = Run(agent_id=agent.id, agent=agent.name, event=dict(event), dedupe_key=dedupe_key)
        run = await self._ledger.write(runs.accept, new)
        if run is new:
            self.live.expect(run.id)
            await self._durable.start(Work("run", run.id, run.attempt))
        return run

    async def _run(self, run: Run, agent: Agent) -> None:
        seen_at, interrupted = now(), run.release is not None
        try:
            if interrupted:
                loaded = await self._health.load(agent, Release.model_validate(run.release))
                fallback = run.fallback
            else:
                loaded, fallback = await self._health.choose(agent)
        except (Broken, Unavailable) as error:
            status = RunStatus.PARKED if agent.registered else RunStatus.FAILED
            traceback = error.failure.traceback if isinstance(error, Broken) else ""
            return await self._finish(
                run, status, error=str(error), error_kind=error.kind, log=traceback
            )

        if not await self._ledger.write(
            runs.begin, run, loaded.release.model_dump(mode="json"), fallback
        ):
            return None
        outcome = await self._execute(run, loaded)
        if fault := outcome.error:
            text = outcome.log + fault.traceback
            return await self._finish(
                run, RunStatus.FAILED, error=fault.message, error_kind=fault.kind, log=text
            )
        if not (fallback or interrupted):
            await self._health.promote(agent, seen_at, loaded.release, proven=True)
        return await self._finish(run, RunStatus.SUCCEEDED, output=outcome.output, log=outcome.log)

    async def _execute(self, run: Run, loaded: Loaded) -> Outcome:
        options, limits = loaded.build.options, self._limits
        visit = Visit(
            self._ledger, self._models, run.id, run.epoch, limits.model_calls, options.model
        )
        visit.on_emit = lambda text: self.live.emit(run.id, text)
        seconds = min(options.timeout or limits.run_seconds, limits.run_seconds)
        try:
            outcome = await loaded.run({"id": run.id, **run.event}, seconds, visit)
        finally:
            await visit.end()
        # Each client wraps the door's refusal in an exception of its own.
        if (
            (fault := outcome.error)
            and visit.trouble
            and str(visit.trouble)[:40] in fault.message.replace("\\'", "'")
        ):
            fault.kind, fault.message = visit.trouble.kind, str(visit.trouble)
        return outcome

    async def _finish(self, run: Run, status: RunStatus, **result: Any) -> None:
        if await self._ledger.write(
            runs.finish, run, status, emitted=self.live.emitted(run.id), **result
        ):
            self.live.settle(run)

    async def recheck(self, agent: Agent) -> None:
        """Look at the repo without an event. If it loads, the runs that were parked go again."""
        with suppress(Broken, Unavailable):
            await self._health.load_newest(agent, now())
            for run in await self._ledger.write(runs.unpark, agent.id):
                await self._durable.start(Work("run", run.id, run.attempt))

    async def decide(
        self, id: str, verdict: ApprovalStatus, seen: str, by: str, comment: str | None
    ) -> Approval:
        return await self._act_on(
            await self._ledger.write(inbox.decide, id, verdict, seen, by, comment)
        )

    async def push(self, approval_id: str) -> Approval:
        return await self._pushes.join(approval_id, lambda: self._push(approval_id))

    async def _act_on(self, approval: Approval) -> Approval:
        """A push that did not happen is an error, and never a quiet success."""
        if approval.delivery == Delivery.DUE:
            await self._durable.start(Work("publish", approval.id, approval.attempt))
            approval = await self.push(approval.id)
        if approval.status == ApprovalStatus.SUPERSEDED:
            raise Conflict(f"nothing was pushed: {approval.error}")
        if approval.delivery == Delivery.FAILED:
            advice = f"the approval stands; when that is mended: graft retry {approval.id}"
            raise Unavailable("push", f"nothing was pushed: {approval.error} ({advice})")
        return approval

    async def _push(self, id: str) -> Approval:
        approval = await self._ledger.read(get, Approval, id)
        if approval.delivery != Delivery.DUE:
            return approval
        refusal = None
        try:
            await publish(self._git, records.Patch.model_validate(approval.subject))
        except GraftError as error:
            refusal = error
        approval = await self._ledger.write(inbox.note_delivery, id, refusal)
        if agent := await self._ledger.read(lambda session: session.get(Agent, approval.agent_id)):
            await self.recheck(agent)
        return approval

    async def retry_push(self, approval_id: str) -> Approval:
        return await self._act_on(await self._ledger.write(inbox.deliver_again, approval_id))

    async def abort(self, id: str, reason: str) -> Run:
        run = await self._ledger.write(runs.abort, id, reason, self.live.emitted(id))
        self._drop(run)
        return run

    async def drop_aborted(self) -> None:
        """Stop work on runs that another process has aborted."""
        if self._under_way:
            for run in await self._ledger.read(runs.aborted_among, list(self._under_way)):
                self._drop(run)

    def _drop(self, run: Run) -> None:
        if task := self._under_way.get(run.id):
            task.cancel()
        self.live.settle(run)

    async def _see_through(self, id: str) -> None:
        """A task of its own, so that aborting a run does not cancel its workflow."""
        task = self._under_way[id] = asyncio.create_task(self._attempt(id))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            if self._under_way.get(id) is task:
                del self._under_way[id]
        if not task.cancelled():
            task.result()

    async def _attempt(self, id: str) -> None:
        async with self._slots:
            run, agent = await self._ledger.look_up(runs.with_agent, id)
            if run.status not in runs.ACTIVE:
                return self.live.settle(run)
            if agent is None or run.epoch >= MAX_STARTS:
                why = f"it was interrupted {run.epoch} times" if agent else "its agent was removed"
                return await self._finish(run, RunStatus.FAILED, error=why, error_kind="host")
            try:
                await self._run(run, agent)
            except Exception as error:
                log.exception("%s met a fault in the host", id)
                why = f"a fault in the host, whose log says more: {type(error).__name__}"
                await self._finish(run, RunStatus.FAILED, error=why, error_kind="host")
