"""Times the stages from a repo's address to a worker that is ready: fetch, build and load.

The code that does a stage calls `enter`, and need not know whether anyone is timing it.
"""

import time
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from grafthost.common.concurrency import Shared

K = TypeVar("K")
T = TypeVar("T")
Stage = Literal["fetch", "build", "load"]


class Lap(NamedTuple):
    stage: Stage
    began: float  # in seconds since 1970
    seconds: float


class Stopwatch:
    def __init__(self, first: Stage) -> None:
        self._marks = [(first, time.time())]
        self._followers: list[Stopwatch] = []

    @property
    def stage(self) -> Stage:
        return self._marks[-1][0]

    def enter(self, stage: Stage) -> None:
        if stage != self.stage:
            self._marks.append((stage, time.time()))
        for follower in self._followers:
            follower.enter(stage)

    def lead(self, follower: "Stopwatch") -> None:
        self._followers.append(follower)
        follower.enter(self.stage)

    def laps(self) -> list[Lap]:
        """The last one ends now."""
        ends = [*(began for _, began in self._marks[1:]), time.time()]
        return [
            Lap(stage, began, round(max(end - began, 0), 6))
            for (stage, began), end in zip(self._marks, ends, strict=True)
        ]

    def after(self, earlier: Sequence[Any] | None) -> list[Any]:
        """As a run stores them: behind those of its earlier starts."""
        return [*(earlier or ()), *self.laps()]


_current: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)


def enter(stage: Stage) -> None:
    if watch := _current.get():
        watch.enter(stage)


class Stopwatches(Generic[K]):
    """Those that are running in this process, for a page to show."""

    def __init__(self) -> None:
        self.running: dict[K, Stopwatch] = {}

    @contextmanager
    def timing(self, key: K) -> Iterator[Stopwatch]:
        watch = self.running[key] = Stopwatch("fetch")
        token = _current.set(watch)
        try:
            yield watch
        finally:
            _current.reset(token)
            if self.running.get(key) is watch:
                del self.running[key]


class SharedBuilds(Shared[T]):
    """A build's stages count for each caller that waits for it, and not only for the first."""

    def __init__(self) -> None:
        super().__init__()
        self._watches: dict[Hashable, Stopwatch] = {}

    async def join(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        watch = self._watches.setdefault(key, Stopwatch("build"))
        if own := _current.get():
            watch.lead(own)

        async def timed() -> T:
            _current.set(watch)  # in a task of its own
            try:
                return await work()
            finally:
                del self._watches[key]

        return await super().join(key, timed)
