"""One warm worker for each agent and release."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from grafthost.common import stages
from grafthost.common.folders import touch
from grafthost.door.visit import Visit
from grafthost.repos.builds import Build, Builder
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Pin, Release
from grafthost.runtime import processes
from grafthost.runtime.boxes import NO_PROVISIONS, Contents, Provisions
from grafthost.runtime.collector import Collector
from grafthost.runtime.forks import Outcome
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.standbys import Standbys
from grafthost.runtime.worker import Worker
from grafthost.runtime.workplaces import Confined
from grafthost.settings import Limits

# The same commits can load later: a package was published, or the machine is less busy.
RETRY_FAILURE_SECONDS = 600
FORGET_FAILURE_SECONDS = 86_400
WEIGH_SECONDS = 5
# Long enough for a worker to get from `load` to `run`.
HANDOVER_SECONDS = 5
Key = tuple[str, tuple[Pin, ...], Provisions, tuple[str, ...]]


@dataclass
class Loaded:
    build: Build
    release: Release
    worker: Worker
    for_standby: Contents = field(default_factory=Contents)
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
        self._loading: stages.SharedBuilds[Loaded] = stages.SharedBuilds()
        self._standbys = Standbys(launcher)
        self._settings = builder.environments.settings
        self._collector = Collector(builder.environments.cache, self._settings)
        self._weighed_at = time.monotonic()

    async def load(
        self,
        agent_id: str,
        build: Build,
        known_good: Sequence[str] = (),
        provisions: Provisions = NO_PROVISIONS,
    ) -> Loaded:
        key: Key = (agent_id, build.pins, provisions, ())
        usual = self._warm.get(key)
        # The same commits may load with the packages that they once had, and not with the newest.
        if known_good and not (usual and usual.release.packages == tuple(known_good)):
            key = (agent_id, build.pins, provisions, tuple(known_good))
        if key in self._failures:
            failure, failed_at = self._failures[key]
            # No event waits for the answer: the import may hang again.
            if time.monotonic() - failed_at > RETRY_FAILURE_SECONDS:
                self._failures[key] = failure, time.monotonic()
                self._launcher.background.start(self._start(key, build, known_good))
            raise Broken(failure)
        loaded = self._warm.get(key)
        if loaded is None or not loaded.worker.alive:
            loaded = await self._loading.join(key, lambda: self._start(key, build, known_good))
        loaded.used_at = time.monotonic()
        return loaded

    @property
    def size(self) -> int:
        return len(self._warm)

    async def stand_by(self) -> None:
        """Prepare for a warm agent's next push, if it imports libraries or has just had one."""
        commits = Counter(key[0] for key in self._warm)
        newest = {key[0]: loaded.for_standby for key, loaded in self._warm.items()}
        self._standbys.keep_for(
            {id: contents for id, contents in newest.items() if contents.imports or commits[id] > 1}
        )

    async def evict(self) -> None:
        """Stop the workers that have idled too long, or are past a limit; then tidy the cache."""
        now = time.monotonic()
        since = now - FORGET_FAILURE_SECONDS
        self._failures = {key: known for key, known in self._failures.items() if known[1] > since}
        too_heavy = await self._too_heavy() if now - self._weighed_at > WEIGH_SECONDS else set()
        evicted = [worker.close() for worker in self._standbys.idle if worker in too_heavy]
        for key, loaded in self._by_last_use():
            crowded = len(self._warm) > self._limits.warm_workers or loaded.worker in too_heavy
            patience = HANDOVER_SECONDS if crowded else self._limits.idle_seconds
            if not loaded.worker.alive or (
                now - loaded.used_at > patience and not loaded.worker.busy
            ):
                evicted.append(self._warm.pop(key).worker.close())
        await asyncio.gather(*evicted)
        if self._collector.is_due():
            # An event that finds no new commit does not open its mirror, but the next push will.
            for source in {pin.source for key in self._warm for pin in key[1]}:
                touch(self._builder.git.mirror(source).folder)
            self._launcher.background.start(asyncio.to_thread(self._collector.collect))

    def _by_last_use(self) -> list[tuple[Key, Loaded]]:
        return sorted(self._warm.items(), key=lambda item: item[1].used_at)

    async def _too_heavy(self) -> set[Worker]:
        """The idle workers without which the rest fit: standbys, then the least lately used."""
        self._weighed_at = time.monotonic()
        idle = self._standbys.idle
        idle += [each.worker for _, each in self._by_last_use() if not each.worker.busy]
        if not idle:
            return set()
        pids, limit = [worker.pid for worker in idle], self._settings.idle_memory_mb << 20
        excess = await asyncio.to_thread(processes.first_that_fit, pids, limit)
        return set(idle[:excess])

    async def _start(self, key: Key, build: Build, known_good: Sequence[str]) -> Loaded:
        agent_id, _, provisions, _ = key
        sandbox = await self._launcher.for_agents()
        data_dir = self._data / agent_id
        data_dir.mkdir(parents=True, exist_ok=True)
        packages: tuple[str, ...] = ()
        try:
            workplace = Confined(self._launcher, sandbox)
            environment = await self._builder.environment(build, workplace, known_good=known_good)
            packages = environment.packages
            stages.enter("load")
            contents = Contents(
                build.checkouts,
                environment,
                data_dir,
                preload=True,
                runs=min(self._limits.concurrent_runs, self._limits.runs_per_agent),
            ).given(provisions)
            standby = await self._standbys.take(agent_id, contents)
            worker = await self._launcher.start(sandbox, contents, standby)
        except Broken as error:
            error.failure.packages = packages
            self._failures[key] = error.failure, time.monotonic()
            raise
        worker.prefork()
        release = Release(pins=build.pins, packages=packages)
        self._warm[key] = Loaded(build, release, worker, replace(contents, imports=worker.imports))
        self._failures.pop(key, None)
        return self._warm[key]
