"""Small patterns for work that many events want at once."""

import asyncio
import contextvars
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from grafthost.common.outages import OUTAGES, report
from grafthost.errors import GraftError

T = TypeVar("T")
log = logging.getLogger(__name__)


class Background:
    """Tasks that nobody awaits: kept alive, logged when they fail, and ended with their owner."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    async def finish(self, grace: float = 0) -> None:
        if self._tasks and grace:
            await asyncio.wait(self._tasks, timeout=grace)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, OUTAGES):
            report(error)
        elif error and not isinstance(error, GraftError):  # those are reported where they arise
            log.error("background work failed", exc_info=error)


class Shared(Generic[T]):
    """Callers with the same key share one execution, which outlives any one of them."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Future[T]] = {}

    async def join(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self._running or self._running[key].done():
            future = self._running[key] = asyncio.ensure_future(work())
            future.add_done_callback(lambda _: self._forget(key, future))
        return await asyncio.shield(self._running[key])

    async def join_next(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Like `join`, but only an execution that begins after this call will do."""
        if earlier := self._running.get(key):
            await asyncio.wait([earlier])
        return await self.join(key, work)

    def _forget(self, key: Hashable, future: asyncio.Future[T]) -> None:
        if self._running.get(key) is future:
            del self._running[key]
        if not future.cancelled():
            future.exception()  # every caller may have left


class Slots:
    """Limits how much runs at once, in all and in each lane, so that no lane starves the rest.

    Work without a lane needs no slot.
    """

    def __init__(self, in_all: int, per_lane: int) -> None:
        self.in_all, self.per_lane = in_all, min(per_lane, in_all)
        self.is_closed = False
        self._claims: Counter[str | None] = Counter()
        self._taken = 0
        self._all = asyncio.Semaphore(in_all)
        self._lanes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def has_room(self, lane: str | None) -> bool:
        in_all = self._claims.total() - self._claims[None]
        is_full = in_all >= self.in_all or self._claims[lane] >= self.per_lane
        return lane is None or not (is_full or self.is_closed)

    @contextmanager
    def claim(self, lane: str | None) -> Iterator[None]:
        """Counts against the room, for work that has a slot or is on its way to one."""
        self._claims[lane] += 1
        try:
            yield
        finally:
            self._claims -= Counter([lane])

    @asynccontextmanager
    async def one_of(self, lane: str | None) -> AsyncIterator[None]:
        if lane is None:
            yield
            return
        with self.claim(lane):
            async with self._lanes.setdefault(lane, asyncio.Semaphore(self.per_lane)), self._all:
                if self.is_closed:
                    await asyncio.Event().wait()
                self._taken += 1
                try:
                    yield
                finally:
                    self._taken -= 1

    async def drain(self) -> None:
        """Give out no more, and wait for those that are taken."""
        self.is_closed = True
        while self._taken:
            await asyncio.sleep(0.02)
