"""The commits that steps make. Each is kept in the ledger, for whichever host takes the next."""

import asyncio
from dataclasses import dataclass

from grafthost.door.run_visit import RunVisit
from grafthost.ledger import agents
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import Pin
from grafthost.repos.store import GitStore


@dataclass(frozen=True)
class Branches:
    git: GitStore
    visit: RunVisit
    base: Pin

    async def mirror(self, *commits: str) -> Mirror:
        """The base comes first, as the others are kept without what they share with it."""
        mirror = await self.git.mirror_with(self.base)
        for commit in commits:
            await self.git.mirror_with(self.base.at(commit))
        return mirror

    async def keep(self, commit: str) -> str:
        agent_id, ledger = self.visit.agent.id, self.visit.ledger
        if not await ledger.read(agents.holds_for_runs, agent_id, commit):
            if commit == self.base.commit:
                packs = await self.git.packs(self.base)
            else:
                mirror = await self.mirror()
                packs = {
                    commit: await asyncio.to_thread(mirror.pack_since, self.base.commit, commit)
                }
            await ledger.write(agents.keep_for_runs, agent_id, packs)
        return commit

    async def merge(self, heads: list[str]) -> tuple[str, list[str]]:
        """One commit with all their work, and the paths at which it holds conflicts."""
        mirror = await self.mirror(*heads)
        merged, *others = heads or [self.base.commit]
        conflicts: list[str] = []
        for other in others:
            merged, more = await asyncio.to_thread(mirror.merge, self.base.commit, merged, other)
            conflicts += more
        return await self.keep(merged), sorted(set(conflicts))

    async def changed(self, old: str, new: str) -> list[str]:
        return await asyncio.to_thread((await self.mirror(old, new)).changed_paths, old, new)

    async def diff(self, old: str, new: str) -> str:
        return await asyncio.to_thread((await self.mirror(old, new)).diff, old, new)
