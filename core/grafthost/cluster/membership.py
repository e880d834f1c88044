"""Heartbeats: which hosts live, which of them leads, and whose work is to be taken over."""

from collections import Counter
from contextlib import suppress

from grafthost.cluster import workspaces
from grafthost.common.outages import OUTAGES
from grafthost.ledger import members
from grafthost.ledger.database import Ledger
from grafthost.ledger.durable import Durable

BEAT_SECONDS = 2
# Counted in this host's own beats, so that none is taken for dead because the database was away.
MISSED_BEATS = 8


class Membership:
    def __init__(self, ledger: Ledger, durable: Durable, workspace: workspaces.Workspace) -> None:
        self.leads = False  # the longest-serving host does what one host is enough for
        self._ledger = ledger
        self._durable = durable
        self._workspace = workspace
        self._last_seen: dict[str, int] = {}
        self._missed: Counter[str] = Counter()

    async def join(self) -> None:
        await self._durable.launch()
        if self._workspace.predecessor:
            await self._durable.take_over(self._workspace.predecessor)
        await self.beat()

    async def beat(self) -> None:
        durable = self._durable
        if not durable.is_launched:
            return
        alive = await self._ledger.write(members.beat, durable.executor, durable.is_serving)
        self.leads = durable.executor == next((each.id for each in alive if each.is_serving), None)
        beats = {each.id: each.beats for each in alive if each.id != durable.executor}
        silent = [id for id in beats if beats[id] == self._last_seen.get(id)]
        self._missed = Counter({id: self._missed[id] + 1 for id in silent})
        gone, self._last_seen = self._last_seen.keys() - beats.keys(), beats
        for id in (*gone, *(id for id in silent if self._missed[id] >= MISSED_BEATS)):
            if durable.is_serving:
                await durable.take_over(id)

    async def adopt_neighbours(self) -> None:
        """Of a process in the same home, its free lock tells at once that it has died."""
        for executor in workspaces.abandoned(self._workspace):
            await self._durable.take_over(executor)

    async def leave(self) -> None:
        with suppress(*OUTAGES):
            if self._durable.is_launched:
                await self._ledger.write(members.remove, self._durable.executor)
