"""For each agent in use, a worker that has imported its libraries and waits for its next commit."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from grafthost.runtime.boxes import Contents
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.worker import Worker


@dataclass
class Standby:
    contents: Contents
    starting: asyncio.Task[Worker | None]


class Standbys:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        # One that has failed or was stopped stays here, so that it is not started again.
        self._kept: dict[str, Standby] = {}

    @property
    def idle(self) -> list[Worker]:
        started = [each.starting.result() for each in self._kept.values() if each.starting.done()]
        return [worker for worker in started if worker and worker.alive]

    def keep_for(self, wanted: Mapping[str, Contents]) -> None:
        """Stop the others, and start one that is lacking, unless that would slow a load."""
        for agent_id, standby in list(self._kept.items()):
            if wanted.get(agent_id) is not standby.contents and standby.starting.done():
                del self._kept[agent_id]
                if worker := standby.starting.result():
                    worker.stop("aborted", "the standby is no longer needed")
        lacking = next((agent_id for agent_id in wanted if agent_id not in self._kept), None)
        if lacking and not self._launcher.is_loading:
            starting = self._launcher.background.start(self._launcher.stand_by(wanted[lacking]))
            self._kept[lacking] = Standby(wanted[lacking], starting)

    async def take(self, agent_id: str, contents: Contents) -> Worker | None:
        """One that is still importing is ahead of any that could be started now."""
        if agent_id in self._kept and self._kept[agent_id].contents.is_like(contents):
            worker = await self._kept.pop(agent_id).starting
            return worker if worker and worker.alive else None
        return None
