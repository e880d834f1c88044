"""Durable work, on DBOS.

A row in the ledger says that work is due, and a workflow named after the row does it. The row is
committed first; `Durable.resume` starts the workflow of any row that a crash left without one.
Workflows have no steps, which are dear: each reads from the ledger how far it had got.

A workflow is also a host's claim to its work. On SQLite there is no other host to claim it from,
so a run gets a head start on its workflow, and one that is soon over never pays for it.
"""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from grafthost.common.concurrency import Background, Shared, Slots
from grafthost.common.outages import insist, shorten_report
from grafthost.ledger import members
from grafthost.ledger.database import Ledger
from grafthost.ledger.feeder import Feeder
from grafthost.ledger.tables import now
from grafthost.ledger.work import Work, due

if TYPE_CHECKING:
    from dbos import DBOS, WorkflowStatus

__all__ = ["Durable", "Timer", "Work"]
T = TypeVar("T")
QUEUE = "runs"
# DBOS would derive this from the code, and an upgrade would then strand pending work.
APPLICATION_VERSION = "1"
BATCH = 500
HEAD_START_SECONDS = 1
KEEP_FINISHED = timedelta(minutes=10)
_UNFINISHED = ("PENDING", "ENQUEUED")
log = logging.getLogger(__name__)


class Timer(NamedTuple):
    cron: str
    timezone: str


class Durable:
    def __init__(
        self,
        ledger: Ledger,
        executor: str,
        slots: Slots,
        is_served: Callable[[], bool],
        *,
        serving: bool,
    ) -> None:
        """`is_served` says whether a server holds this home."""
        self.executor = executor
        self.is_serving = serving
        self.handlers: dict[str, Callable[[Work], Awaitable[object]]] = {}
        self.on_timer: Callable[[str, datetime], Coroutine[Any, Any, None]] | None = None
        self._ledger = ledger
        self._slots = slots
        self._is_served = is_served
        self.is_open = asyncio.Event()  # a server starts nothing until it knows that it can
        if not serving:
            self.is_open.set()
        self._taken_on: list[str] = []  # a passing command's workflows
        self._launching: Shared[None] = Shared()
        self._dbos: type[DBOS] | None = None
        self._in_progress: set[asyncio.Task[Any]] = set()
        self._is_alone = serving and ledger.is_sqlite
        self._ahead: dict[Work, asyncio.Task[None]] = {}
        self._background = Background()
        self._starting = 0
        self.feeder = Feeder(self.start, slots)

    @property
    def is_launched(self) -> bool:
        return self._dbos is not None

    async def launch(self) -> "type[DBOS]":
        """Late, so that a command which only reads the ledger never pays for it."""
        if self._dbos is None:
            await self.is_open.wait()
            await self._launching.join(None, self._launch)
        assert self._dbos
        return self._dbos

    async def start(self, work: Work) -> None:
        """Start at once where a slot is free, as the queue's round trip would double latency."""
        if work.is_in_line or work in self._ahead:
            return
        if not self.is_open.is_set():
            self._background.start(self._start_once_open(work))
        elif self._is_alone and work.kind == "run" and not self._must_queue(work.lane):
            self._ahead[work] = self._background.start(self._go_ahead(work))
            with self._slots.claim(work.lane):
                await asyncio.sleep(0)  # by when it has made its own
        else:
            await self._start_workflow(work)

    async def perform(self, work: Work) -> None:
        """Start it, unless some host has, and wait until that host is done with it."""
        await self._start_workflow(work)
        pause = 0.005
        while (known := await self._known([work])) and known[0].status in _UNFINISHED:
            await asyncio.sleep(pause := min(1.5 * pause, 0.25))

    async def owns(self, work: Work) -> bool:
        return all(each.executor_id == self.executor for each in await self._known([work]))

    async def is_elsewhere(self, work: Work) -> bool:
        """What was just taken over is not: it waits in DBOS's own queue, which all hear."""
        return any(
            each.queue_name == QUEUE
            if each.status == "ENQUEUED"
            else each.status == "PENDING" and each.executor_id != self.executor
            for each in await self._known([work])
        )

    async def resume(self, agent_id: str | None = None) -> None:
        """Start whatever is due but has no workflow on a host that lives."""
        dbos = await self.launch()
        unfinished, owners = await self._ledger.read(due, agent_id), set()
        if self._ledger.is_sqlite and not self.is_serving and self._is_served():
            return  # any of it may have a head start there, and the server's sweep finds the rest
        unfinished = [
            work for work in unfinished if not (work in self.feeder or work in self._ahead)
        ]
        for first in range(0, len(unfinished), BATCH):
            batch = {work.workflow_id: work for work in unfinished[first : first + BATCH]}
            for workflow in await self._known(batch.values()):
                if workflow.status == "PENDING":
                    owners.add(workflow.executor_id)
                if workflow.status in _UNFINISHED:
                    del batch[workflow.workflow_id]
                else:
                    await dbos.delete_workflow_async(workflow.workflow_id)
            for work in batch.values():
                await self._start_workflow(work)  # a passing command may be about to start it too
        alive = {member.id for member in await self._ledger.read(members.listed)}
        for executor in filter(None, owners - alive):
            await self.take_over(executor)

    async def forget_finished(self) -> None:
        """The ledger is the record. A finished workflow only keeps its work from starting twice."""
        dbos = await self.launch()
        while old := await dbos.list_workflows_async(
            status=["SUCCESS", "ERROR", "CANCELLED"],
            completed_before=(now() - KEEP_FINISHED).isoformat(),
            limit=BATCH,
            load_input=False,
            load_output=False,
        ):
            await dbos.delete_workflows_async([each.workflow_id for each in old])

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
        dbos = await self.launch()
        await self._ledger.write(members.remove, executor)
        if recovered := await dbos.recover_workflows_async([executor]):
            log.info("taking over %d pieces of work from %s", len(recovered), executor)
            self._wake_queue()
            if not self.is_serving:
                self._taken_on += [each.workflow_id for each in recovered]

    async def has_work_left(self) -> bool:
        """For a passing command. Its workflows count from before they begin."""
        asked = list(self._taken_on)
        known = await self._named(asked) if asked and not self._is_busy else []
        return (
            self._is_busy
            or asked != self._taken_on
            or any(
                each.executor_id == self.executor
                if each.status == "PENDING"
                else each.status == "ENQUEUED" and each.queue_name != QUEUE
                for each in known
            )
        )

    @property
    def _is_busy(self) -> bool:
        return bool(self._in_progress or self._starting or self.feeder)

    async def close(self) -> None:
        """Unfinished workflows stay pending, and the next host recovers them."""
        self.handlers = {}
        await self.feeder.close()
        logging.getLogger("dbos").setLevel(logging.CRITICAL)  # it reports each as an error
        for task in self._in_progress:
            task.cancel()
        await self._background.finish()
        while self._is_busy:
            await asyncio.sleep(0.02)
        if self._dbos:
            # DBOS lent the loop its thread pool, and is about to shut it.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
            await asyncio.to_thread(self._dbos.destroy, destroy_registry=True)

    async def _known(self, wanted: Iterable[Work]) -> "list[WorkflowStatus]":
        return await self._named([work.workflow_id for work in wanted])

    async def _named(self, ids: list[str]) -> "list[WorkflowStatus]":
        return await _outside_workflows(
            (await self.launch()).list_workflows_async(
                workflow_ids=ids,
                load_input=False,
                load_output=False,
            )
        )

    async def _launch(self) -> None:
        from dbos import DBOS, DBOSPortableJSONSerializer

        await self._ledger.write(members.beat, self.executor, self.is_serving)
        DBOS(
            config={
                "name": "graft",
                "system_database_url": str(self._ledger.writer.url),
                "system_database_engine": self._ledger.writer,
                "serializer": DBOSPortableJSONSerializer(),  # the default is pickle
                "application_version": APPLICATION_VERSION,
                "executor_id": self.executor,
                "use_listen_notify": False,
                "scheduler_polling_interval_sec": 1,
                "log_level": "WARNING",
            }
        )

        logging.getLogger("dbos").addFilter(shorten_report)

        @DBOS.workflow(name="work")
        async def workflow(fields: list[Any], was_queued: bool) -> None:
            work = Work(*fields)
            if was_queued and (task := asyncio.current_task()):
                task.add_done_callback(lambda _: self._wake_queue())  # DBOS has freed its place
            await (self._ahead.get(work) or self._perform(work, was_queued))

        @DBOS.workflow(name="timer")
        async def timer(due_at: datetime, name: Any) -> None:
            if fire := self.on_timer:
                await insist(lambda: _outside_workflows(fire(name, due_at)))

        self._workflow, self._timer = workflow, timer
        if not self.is_serving:
            DBOS.listen_queues([])  # a passing command must not take the servers' backlog
        DBOS.launch()
        if self.is_serving:
            await DBOS.register_queue_async(
                QUEUE,
                worker_concurrency=self._slots.in_all,
                partition_worker_concurrency=self._slots.per_lane,
                polling_interval_sec=5 if self._is_alone else 0.5,  # no other host can wake it
            )
        self._dbos = DBOS
        self._wake_queue()

    async def _start_once_open(self, work: Work) -> None:
        await self.is_open.wait()
        await self.start(work)

    async def _go_ahead(self, work: Work) -> None:
        catching_up = asyncio.get_running_loop().call_later(
            HEAD_START_SECONDS, lambda: self._background.start(self._start_here(work))
        )
        try:
            with suppress(Exception):  # it has been logged, and `resume` will find its row
                await self._perform(work, was_queued=False)
        finally:
            catching_up.cancel()
            del self._ahead[work]

    async def _start_workflow(self, work: Work) -> None:
        self._starting += 1
        try:
            await self.launch()
            if self._must_queue(work.lane):
                return await _outside_workflows(self._enqueue(work))
            with self._slots.claim(work.lane):
                return await _outside_workflows(self._start_here(work))
        finally:
            self._starting -= 1

    async def _start_here(self, work: Work) -> None:
        from dbos import SetWorkflowID

        dbos = await self.launch()
        if not self.is_serving:
            self._taken_on.append(work.workflow_id)
        with SetWorkflowID(work.workflow_id):
            await dbos.start_workflow_async(self._workflow, list(work), False)

    async def _enqueue(self, work: Work) -> None:
        from dbos import SetEnqueueOptions, SetWorkflowID

        dbos = await self.launch()
        with SetWorkflowID(work.workflow_id), SetEnqueueOptions(queue_partition_key=work.lane):
            await dbos.enqueue_workflow_async(QUEUE, self._workflow, list(work), True)
        self._wake_queue()

    def _must_queue(self, lane: str | None) -> bool:
        return self.is_serving and not self._slots.has_room(lane)

    async def _perform(self, work: Work, was_queued: bool) -> None:
        task = asyncio.current_task()
        assert task
        if not self.handlers:
            raise asyncio.CancelledError  # closing: leave it pending
        self._in_progress.add(task)
        try:
            async with self._slots.one_of(work.lane):
                if was_queued:
                    await self.feeder.give_way()
                await insist(lambda: self.handlers[work.kind](work))
        except Exception:
            log.exception("the work on %s failed, and will be started again", work.id)
            raise
        finally:
            self._in_progress.discard(task)

    def _wake_queue(self) -> None:
        if self._dbos and self.is_serving and self.handlers:
            self._dbos.wake_queue(QUEUE)


def _outside_workflows(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Without the caller's context, DBOS does not record the start as a step of the caller."""
    return asyncio.create_task(work, context=contextvars.Context())
