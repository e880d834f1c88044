"""Tells whoever is waiting on a run what it emits, and when it settles."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from grafthost.ledger.database import Ledger, get
from grafthost.ledger.runs import ACTIVE
from grafthost.ledger.tables import Run

# Another process may be the one that ends a run.
POLL_SECONDS = 0.5


@dataclass
class Progress:
    emitted: list[str] = field(default_factory=list)
    listeners: set[asyncio.Queue[str | Run]] = field(default_factory=set)


class Live:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._runs: dict[str, Progress] = {}

    def expect(self, id: str) -> None:
        """This process will settle the run, so its followers need not ask the ledger yet."""
        self._runs.setdefault(id, Progress())

    def emit(self, id: str, text: str) -> None:
        progress = self._runs.setdefault(id, Progress())
        progress.emitted.append(text)
        for listener in progress.listeners:
            listener.put_nowait(text)

    def emitted(self, id: str) -> str:
        return "".join(self._runs.get(id, Progress()).emitted)

    def settle(self, run: Run) -> None:
        for listener in self._runs.pop(run.id, Progress()).listeners:
            listener.put_nowait(run)

    async def follow(self, id: str) -> AsyncIterator[str | Run]:
        """The run's text as it comes, and then the run, once it is neither queued nor running."""
        news: asyncio.Queue[str | Run] = asyncio.Queue()
        patience = POLL_SECONDS if id in self._runs else 0
        progress = self._runs.setdefault(id, Progress())
        progress.listeners.add(news)
        news.put_nowait(self.emitted(id))
        sent = 0
        try:
            while True:
                try:
                    async with asyncio.timeout(patience):
                        item = await news.get()
                except TimeoutError:
                    item, patience = await self._ledger.read(get, Run, id), POLL_SECONDS
                if isinstance(item, str):
                    sent += len(item)
                    if item:
                        yield item
                elif item.status not in ACTIVE:
                    if rest := item.emitted[sent:]:
                        yield rest
                    yield item
                    return
        finally:
            progress.listeners.discard(news)
            if self._runs.get(id) is progress and not progress.listeners and not progress.emitted:
                del self._runs[id]

    async def wait(self, id: str) -> Run:
        *_, run = [item async for item in self.follow(id) if isinstance(item, Run)]
        return run
