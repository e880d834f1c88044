"""One warm worker for each agent and release."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from grafthost.concurrency import Shared
from grafthost.door.visit import Visit
from grafthost.repos.builds import Build, Builder
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Pin, Release
from grafthost.runtime.boxes import NO_PROVISIONS, Contents, Provisions
from grafthost.runtime.forks import Outcome
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.worker import Worker
from grafthost.settings import Limits

# The same commits can load later: a package was published, or the machine is less busy.
REMEMBER_FAILURE_SECONDS = 600
# Long enough for a worker to get from `load` to `run`.
HANDOVER_SECONDS = 5
Key = tuple[str, tuple[Pin, ...], Provisions]


@dataclass
class Loaded:
    build: Build
    release: Release
    worker: Worker
    used_at: float = field(default_factory=time.monotonic)

    async def run(self, event: dict[str, Any], seconds: float, visit: Visit) -> Outcome:
        try:
            return await self.worker.do({"job": "run", "event": event}, seconds, visit)
        finally:
            self.used_at = time.monotonic()
            self.worker.prefork()


class Pool:
    def __init__(self, builder: Builder, launcher: Launcher, limits: Limits, data: Path) -> None:
        self._builder = builder
        self._launcher = launcher
        self._limits = limits
        self._data = data
        self._warm: dict[Key, Loaded] = {}
        self._failures: dict[Key, tuple[Failure, float]] = {}
        self._loading: Shared[Loaded] = Shared()

    async def load(
        self,
        agent_id: str,
        build: Build,
        known_good: Sequence[str] = (),
        provisions: Provisions = NO_PROVISIONS,
    ) -> Loaded:
        key = (agent_id, build.pins, provisions)
        if key in self._failures:
            raise Broken(self._failures[key][0])
        loaded = self._warm.get(key)
        if loaded is None or not loaded.worker.alive:
            loaded = await self._loading.join(key, lambda: self._start(key, build, known_good))
        loaded.used_at = time.monotonic()
        return loaded

    async def evict(self) -> None:
        """Stop the workers that have idled too long, and the least used of any past the limit."""
        now = time.monotonic()
        self._failures = {key: known for key, known in self._failures.items() if known[1] > now}
        evicted = []
        for key, loaded in sorted(self._warm.items(), key=lambda item: item[1].used_at):
            crowded = len(self._warm) > self._limits.warm_workers
            patience = HANDOVER_SECONDS if crowded else self._limits.idle_seconds
            if not loaded.worker.alive or (
                now - loaded.used_at > patience and not loaded.worker.busy
            ):
                evicted.append(self._warm.pop(key).worker.close())
        await asyncio.gather(*evicted)

    async def _start(self, key: Key, build: Build, known_good: Sequence[str]) -> Loaded:
        agent_id, _, provisions = key
        sandbox = await self._launcher.for_agents()
        data_dir = self._data / agent_id
        data_dir.mkdir(parents=True, exist_ok=True)
        try:
            runtime = await sandbox.runtime()
            environment = await self._builder.environment(build, runtime, known_good=known_good)
            contents = Contents(
                build.checkouts,
                environment,
                data_dir,
                preload=True,
                runs=self._limits.concurrent_runs,
            )
            worker = await self._launcher.start(sandbox, contents.given(provisions))
        except Broken as error:
            self._failures[key] = error.failure, time.monotonic() + REMEMBER_FAILURE_SECONDS
            raise
        worker.prefork()
        release = Release(pins=build.pins, packages=environment.packages)
        self._warm[key] = Loaded(build, release, worker)
        return self._warm[key]
