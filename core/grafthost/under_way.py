"""The runs that this host is working on, each of which can be stopped from anywhere."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any
from weakref import WeakValueDictionary

from grafthost.ledger import runs
from grafthost.ledger.database import Ledger
from grafthost.ledger.durable import Durable
from grafthost.ledger.tables import Agent, Run, RunStatus
from grafthost.ledger.work import Work

Attempt = Callable[[Run, Agent | None], Coroutine[Any, Any, None]]


class UnderWay:
    def __init__(self, ledger: Ledger, durable: Durable) -> None:
        self._ledger = ledger
        self._durable = durable
        self._tasks: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        # A run's next attempt can be due before the last has left this host.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def see_through(self, attempt: Attempt, work: Work) -> None:
        """In a task of its own, so that stopping a run does not cancel its workflow."""
        async with self._locks.setdefault(work.id, asyncio.Lock()):
            run, agent = await self._ledger.look_up(runs.with_agent, work.id)
            is_due = run.status in runs.ACTIVE and (run.attempt, run.place) == (work.attempt, 0)
            if not is_due or (agent and agent.is_paused):
                return
            if run.epoch and not await self._durable.owns(work):  # this host was frozen
                return
            task = asyncio.create_task(attempt(run, agent), context=Context())
            self._tasks[run.id] = run, task
            try:
                await asyncio.wait([task])
            finally:
                self.stop(run.id)
                await asyncio.wait([task])
                del self._tasks[run.id]
            if not task.cancelled():
                task.result()

    def stop(self, id: str) -> None:
        """Only once: a second time would cut short the wait for a write that is on its way."""
        if id in self._tasks and not (task := self._tasks[id][1]).cancelling():
            task.cancel()

    async def drop_lost(self) -> None:
        """Stop the runs that another process has aborted or taken over."""
        for seen in await self._ledger.read(runs.among, list(self._tasks)) if self._tasks else ():
            is_taken = seen.id in self._tasks and seen.epoch > self._tasks[seen.id][0].epoch
            if is_taken or seen.status == RunStatus.ABORTED:
                self.stop(seen.id)
