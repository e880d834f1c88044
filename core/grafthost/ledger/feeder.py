"""Starts stored work without keeping its sender waiting.

The row is the truth, so what a crash takes from here is only started later, by `Durable.resume`.
"""

import asyncio
import math
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from functools import partial

from grafthost.common.concurrency import Background, Slots
from grafthost.common.outages import insist
from grafthost.ledger.work import Work

FLOOD_EVENTS, FLOOD_SECONDS = 8, 0.1
GIVE_WAY_SECONDS = 0.05


class Feeder:
    def __init__(self, start: Callable[[Work], Awaitable[None]], slots: Slots) -> None:
        self._start = start
        self._slots = slots
        self._lanes: dict[str | None, OrderedDict[Work, None]] = {}
        self._added_at = deque([-math.inf], maxlen=FLOOD_EVENTS)
        self._turn = asyncio.Lock()
        self._background = Background()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __contains__(self, work: Work) -> bool:
        return work in self._lanes.get(work.lane, ())

    def add(self, work: Work) -> None:
        self._added_at.append(time.monotonic())
        if work.is_in_line:
            return
        if work.lane not in self._lanes:
            self._lanes[work.lane] = OrderedDict()
            self._background.start(self._feed(work.lane))
        self._lanes[work.lane][work] = None

    async def give_way(self) -> None:
        """A start costs several acknowledgements' worth of CPU, so in a flood starts are spaced."""
        async with self._turn:
            if self._is_flooded:
                await asyncio.sleep(GIVE_WAY_SECONDS)

    @property
    def _is_flooded(self) -> bool:
        return time.monotonic() - self._added_at[0] < FLOOD_SECONDS

    async def close(self) -> None:
        await self._background.finish()
        self._lanes.clear()

    async def _feed(self, lane: str | None) -> None:
        waiting = self._lanes[lane]
        try:
            while waiting:
                while self._is_flooded and not self._slots.has_room(lane):
                    await asyncio.sleep(
                        FLOOD_SECONDS
                    )  # to queue it would cost as much, for nothing
                work = next(iter(waiting))
                await insist(partial(self._start, work))
                del waiting[work]
                await self.give_way()
        finally:
            del self._lanes[lane]
