"""Group commit: writes that arrive while one is on its way to the disk share the next."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from sqlmodel import Session

from grafthost.common.concurrency import Background
from grafthost.common.outages import OUTAGES
from grafthost.ledger.database import Ledger

T = TypeVar("T")
LARGEST = 64
Change = Callable[[Session], T]


class Batches(Generic[T]):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: list[tuple[Change[T], asyncio.Future[T]]] = []
        self._background = Background()

    async def write(self, change: Change[T]) -> T:
        """If another in its batch fails, the change is made a second time."""
        if not self._ledger.is_sqlite:  # PostgreSQL groups its own, and batches could deadlock
            return await self._ledger.write(change)
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((change, result))
        if len(self._waiting) == 1:
            self._background.start(self._drain())
        return await asyncio.shield(result)

    async def close(self) -> None:
        await self._background.finish()

    async def _drain(self) -> None:
        while batch := self._waiting[:LARGEST]:
            await self._commit(batch)
            del self._waiting[: len(batch)]

    async def _commit(self, batch: list[tuple[Change[T], asyncio.Future[T]]]) -> None:
        try:
            made = await self._ledger.write(lambda session: [each(session) for each, _ in batch])
        except Exception as error:  # noqa: BLE001
            if len(batch) == 1 or isinstance(error, OUTAGES):
                for _, result in batch:
                    result.set_exception(error)
            else:
                for each in batch:
                    await self._commit([each])
        else:
            for value, (_, result) in zip(made, batch, strict=True):
                result.set_result(value)
