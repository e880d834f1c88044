"""Work that is done again and again. One chore that is slow or fails holds up no other."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from grafthost.common.concurrency import Background
from grafthost.common.outages import OUTAGES, report

log = logging.getLogger(__name__)


class Chore(NamedTuple):
    do: Callable[[], Awaitable[object]]
    pause_seconds: float
    is_ours: Callable[[], bool] = lambda: True


class Housekeeping:
    def __init__(self) -> None:
        self._background = Background()

    def take_on(self, chores: Iterable[Chore]) -> None:
        for chore in chores:
            self._background.start(_repeat(chore))

    async def close(self) -> None:
        await self._background.finish()


async def _repeat(chore: Chore) -> None:
    while True:
        try:
            if chore.is_ours():
                await chore.do()
        except OUTAGES as error:
            report(error)
        except Exception:
            log.exception("housekeeping failed, and will be tried again")
        # Unevenly, or all the chores of one period would hold up requests together.
        await asyncio.sleep(chore.pause_seconds * random.uniform(0.9, 1.1))
