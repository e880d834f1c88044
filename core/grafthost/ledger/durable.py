"""Durable work, on DBOS.

A row in the ledger says that work is due, and a workflow named after the row does it. The row is
committed first; `Durable.resume` starts the workflow of any row that a crash left without one.
Workflows have no steps, which are dear: each reads from the ledger how far it had got.
"""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlmodel import Session, col, select

from grafthost.concurrency import Shared
from grafthost.ledger.database import Ledger
from grafthost.ledger.runs import ACTIVE
from grafthost.ledger.tables import Approval, Delivery, Repair, RepairStatus, Run

if TYPE_CHECKING:
    from dbos import DBOS

QUEUE = "backlog"
# DBOS would derive this from the code, and an upgrade would then strand pending work.
APPLICATION_VERSION = "1"
log = logging.getLogger(__name__)


class Work(NamedTuple):
    kind: str
    id: str
    attempt: int

    @classmethod
    def of(cls, row: Run | Repair | Approval) -> "Work":
        return cls(
            {Run: "run", Repair: "repair", Approval: "deliver"}[type(row)], row.id, row.attempt
        )

    @property
    def workflow_id(self) -> str:
        return f"{self.kind}/{self.id}/{self.attempt}"


class Timer(NamedTuple):
    cron: str
    timezone: str


def due(session: Session) -> list[Work]:
    """All the work that the ledger says is unfinished, oldest first."""
    queries = {
        "deliver": select(Approval.id, Approval.attempt).where(Approval.delivery == Delivery.DUE),
        "repair": select(Repair.id, Repair.attempt).where(Repair.status == RepairStatus.WORKING),
        "run": select(Run.id, Run.attempt).where(col(Run.status).in_(ACTIVE)),
    }
    return [
        Work(kind, *row) for kind, query in queries.items() for row in sorted(session.exec(query))
    ]


class Durable:
    def __init__(self, ledger: Ledger, executor: str, *, slots: int, serving: bool) -> None:
        self.handlers: dict[str, Callable[[str], Awaitable[object]]] = {}
        self.on_timer: Callable[[str, datetime], Coroutine[Any, Any, None]] | None = None
        self._ledger = ledger
        self._executor = executor
        self._slots = slots
        self._serving = serving
        self._launching: Shared[None] = Shared()
        self._dbos: type[DBOS] | None = None
        self._in_progress: set[asyncio.Task[Any]] = set()
        self._starting = 0

    async def launch(self) -> "type[DBOS]":
        """Late, so that a command which only reads the ledger never pays for it."""
        if self._dbos is None:
            await self._launching.join(None, self._launch)
        assert self._dbos
        return self._dbos

    async def start(self, work: Work) -> None:
        """Start at once where a slot is free, as the queue's round trip would double latency."""
        full = len(self._in_progress) + self._starting >= self._slots
        self._starting += 1
        try:
            await _outside_workflows(
                self._start(work, work.kind == "run" and full and self._serving)
            )
        finally:
            self._starting -= 1

    async def resume(self) -> None:
        """Start whatever is due but has no live workflow."""
        dbos = await self.launch()
        unfinished = await self._ledger.read(due)
        for first in range(0, len(unfinished), 500):
            batch = {work.workflow_id: work for work in unfinished[first : first + 500]}
            known = await dbos.list_workflows_async(
                workflow_ids=list(batch), load_input=False, load_output=False
            )
            for workflow in known:
                if workflow.status in ("PENDING", "ENQUEUED"):
                    del batch[workflow.workflow_id]
                else:
                    await dbos.delete_workflow_async(workflow.workflow_id)
            for work in batch.values():
                await self.start(work)

    async def keep_timers(self, wanted: dict[str, Timer]) -> None:
        """Make these the only timers. One that changes must change its name."""
        dbos = await self.launch()
        existing = {each["schedule_name"] for each in await dbos.list_schedules_async()}
        for name in existing - wanted.keys():
            await dbos.delete_schedule_async(name)
        for name in wanted.keys() - existing:
            cron, timezone = wanted[name]
            await dbos.create_schedule_async(
                schedule_name=name,
                workflow_fn=self._timer,
                schedule=cron,
                cron_timezone=timezone,
                context=name,
            )

    async def take_over(self, executor: str) -> None:
        await (await self.launch()).recover_workflows_async([executor])

    @property
    def busy(self) -> bool:
        return bool(self._in_progress or self._starting)

    async def close(self) -> None:
        """Unfinished workflows stay pending, and the next host recovers them."""
        self.handlers = {}
        logging.getLogger("dbos").setLevel(logging.CRITICAL)  # it reports each as an error
        for task in self._in_progress:
            task.cancel()
        while self.busy:
            await asyncio.sleep(0.02)
        if self._dbos:
            # DBOS lent the loop its thread pool, and is about to shut it.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
            await asyncio.to_thread(self._dbos.destroy, destroy_registry=True)

    async def _launch(self) -> None:
        from dbos import DBOS, DBOSPortableJSONSerializer

        DBOS(
            config={
                "name": "graft",
                "system_database_url": str(self._ledger.writer.url),
                "system_database_engine": self._ledger.writer,
                "serializer": DBOSPortableJSONSerializer(),  # the default is pickle
                "application_version": APPLICATION_VERSION,
                "executor_id": self._executor,
                "use_listen_notify": False,
                "scheduler_polling_interval_sec": 1,
                "log_level": "WARNING",
            }
        )

        @DBOS.workflow(name="work")
        async def workflow(kind: str, id: str, queued: bool) -> None:
            await self._perform(kind, id, queued)

        @DBOS.workflow(name="timer")
        async def timer(due_at: datetime, name: Any) -> None:
            if self.on_timer:
                await _outside_workflows(self.on_timer(name, due_at))

        self._workflow, self._timer = workflow, timer
        if not self._serving:
            DBOS.listen_queues([])  # a passing command must not take the server's backlog
        DBOS.launch()
        if self._serving:
            await DBOS.register_queue_async(QUEUE, worker_concurrency=self._slots)
        self._dbos = DBOS

    async def _start(self, work: Work, queued: bool) -> None:
        from dbos import SetWorkflowID

        dbos = await self.launch()
        with SetWorkflowID(work.workflow_id):
            if queued:
                await dbos.enqueue_workflow_async(QUEUE, self._workflow, work.kind, work.id, True)
                dbos.wake_queue(QUEUE)
            else:
                await dbos.start_workflow_async(self._workflow, work.kind, work.id, False)

    async def _perform(self, kind: str, id: str, queued: bool) -> None:
        task = asyncio.current_task()
        assert task
        if not self.handlers:
            raise asyncio.CancelledError  # closing: leave it pending
        self._in_progress.add(task)
        try:
            await self.handlers[kind](id)
        except Exception:
            log.exception("the work on %s failed, and will be started again", id)
            raise
        finally:
            self._in_progress.discard(task)
            if queued and self._dbos:
                # DBOS polls only each second. Wake it once it has freed this slot.
                asyncio.get_running_loop().call_later(0.01, self._dbos.wake_queue, QUEUE)


def _outside_workflows(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Without the caller's context, DBOS does not record the start as a step of the caller."""
    return asyncio.create_task(work, context=contextvars.Context())
