"""Chooses sandboxes, starts workers in them, and holds those workers to their limits."""

import asyncio
import functools
import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from grafthost.common.concurrency import Background, Shared
from grafthost.common.formats import suggest
from grafthost.errors import GraftError, Unavailable
from grafthost.repos.checkouts import Build
from grafthost.repos.failures import Kind
from grafthost.runtime import processes
from grafthost.runtime.boxes import Box, Contents
from grafthost.runtime.bytecode import compile_modules
from grafthost.runtime.sandboxes.base import Sandbox
from grafthost.runtime.worker import Report, Worker
from grafthost.settings import Settings

FOR_AGENTS = ("bubblewrap", "sandlock", "docker")
FOR_REPAIRS = ("docker", "bubblewrap", "sandlock")
WATCH_SECONDS = 0.2
LOAD_TRIES = 3  # a worker that dies as it imports may have been killed from outside
TRUST_SECONDS = 60  # in a sandbox that has just started a worker
STANDBY_SECONDS = 10  # in which a commit must load there, or is tried afresh
log = logging.getLogger(__name__)


class Launcher:
    def __init__(
        self, settings: Settings, sandboxes: Sequence[Sandbox], boxes: Path, cache: Path
    ) -> None:
        self._settings = settings
        self._sandboxes = {sandbox.name: sandbox for sandbox in sandboxes}
        self.boxes = boxes
        self._cache = cache
        self._agents_use: Sandbox | None = None
        self._probes: Shared[None] = Shared()
        self._worked_at: dict[str, float] = {}
        self._workers: dict[Worker, Box] = {}
        self.background = Background()  # ends before the workers do
        if settings.sandbox not in (names := ["auto", *self._sandboxes]):
            advice = suggest(settings.sandbox, names)
            raise GraftError(f"there is no sandbox {settings.sandbox!r}; {advice}")
        self.background.start(self._watch())

    async def for_agents(self) -> Sandbox:
        if self._agents_use is None:
            self._agents_use = await self._first_that_works(FOR_AGENTS)
        return self._agents_use

    async def for_repairs(self) -> Sandbox:
        """Chosen each time: an engine may have been started or stopped since the last repair."""
        return await self._first_that_works(FOR_REPAIRS)

    @property
    def is_loading(self) -> bool:
        return any(worker.loading for worker in self._workers)

    async def start(
        self, sandbox: Sandbox, contents: Contents, standby: Worker | None = None
    ) -> Worker:
        """A worker that is ready for jobs. Raises `Broken` if its agent does not load."""
        worker, report = await self._launch(sandbox, contents, standby)
        if not report.forkable:  # so each run imports it
            await worker.close()
            worker, _ = await self._launch(sandbox, replace(contents, preload=False))
        else:
            worker.imports = report.imports
        worker.notes = report.notes
        if contents.environment:
            self.background.start(compile_modules(contents.environment))
        return worker

    async def stand_by(self, contents: Contents) -> Worker | None:
        """A worker that has made the contents' imports, and has seen no repo's files."""
        with suppress(Unavailable, OSError):
            worker, report = await self._launch_once(await self.for_agents(), contents)
            if not report.failure:
                return worker
            await worker.close()
        return None

    async def try_loading(self, sandbox: Sandbox, contents: Contents) -> Report:
        worker, report = await self._launch(sandbox, contents)
        await worker.close()
        return report

    @asynccontextmanager
    async def fresh(self, sandbox: Sandbox, contents: Contents) -> AsyncIterator[Worker]:
        """A worker that nothing else has touched, and of which nothing is left afterwards."""
        worker = await self.start(sandbox, contents)
        try:
            yield worker
        finally:
            await worker.close()

    async def close(self) -> None:
        await self.background.finish()
        await asyncio.gather(*(worker.close() for worker in self._workers))
        self._let_go()

    async def _launch(
        self, sandbox: Sandbox, contents: Contents, standby: Worker | None = None
    ) -> tuple[Worker, Report]:
        served = await _take_on(standby, contents) if standby else None
        worker, report = served or await self._launch_afresh(sandbox, contents)
        notes = [*(contents.environment.notes if contents.environment else ()), *report.notes]
        return worker, report.model_copy(update={"notes": notes})

    async def _launch_afresh(self, sandbox: Sandbox, contents: Contents) -> tuple[Worker, Report]:
        for _ in range(LOAD_TRIES):
            worker, report = await self._launch_once(sandbox, contents)
            if not (fault := report.failure):
                return worker, report
            await worker.close()
            if fault.kind != "crash":
                break
        assert fault
        if not contents.preload:
            raise Unavailable("sandbox", f"{sandbox.name} did not start: {fault.message}")
        kind = fault.kind if fault.kind in get_args(Kind) else "import"
        origin = fault.package if 0 <= fault.package < len(contents.checkouts) else 0
        build = Build(tuple(contents.checkouts))
        raise build.broken(cast(Kind, kind), fault.message, origin, fault.traceback)

    async def _launch_once(self, sandbox: Sandbox, contents: Contents) -> tuple[Worker, Report]:
        box = Box(self.boxes, self._cache)
        worker = Worker(sandbox, box, self._settings.limits)
        self._workers[worker] = box
        try:
            report = await worker.start(contents)
        except BaseException:
            self._worked_at.pop(sandbox.name, None)
            await worker.close()
            raise
        self._worked_at[sandbox.name] = time.monotonic()
        return worker, report

    async def _first_that_works(self, preference: Sequence[str]) -> Sandbox:
        chosen = self._settings.sandbox
        reasons = []
        for name in preference if chosen == "auto" else [chosen]:
            sandbox = self._sandboxes[name]
            try:
                await self._probes.join(name, functools.partial(self._probe, sandbox))
            except Unavailable as error:
                log.debug("%s does not work: %s", name, error)
                reasons.append(f"\n- {name}: {sandbox.advice} ({error})")
            else:
                return sandbox
        raise Unavailable("sandbox", f"no sandbox works on this machine:{''.join(reasons)}")

    async def _probe(self, sandbox: Sandbox) -> None:
        if time.monotonic() - self._worked_at.get(sandbox.name, -math.inf) > TRUST_SECONDS:
            await self.try_loading(sandbox, Contents())

    def _let_go(self) -> None:
        for worker in [worker for worker in self._workers if worker.closed]:
            self._workers.pop(worker).holds.close()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            self._let_go()
            if busy := [worker for worker in self._workers if worker.busy]:
                pids = [pid for worker in busy for pid in worker.at_work]
                trees = await asyncio.to_thread(processes.trees, pids)
                for worker in busy:
                    worker.enforce_limits(trees)


async def _take_on(standby: Worker, contents: Contents) -> tuple[Worker, Report] | None:
    """No failure here counts against the commit: what was imported ahead may be its cause."""
    with suppress(OSError):
        report = await standby.take_on(contents.checkouts, STANDBY_SECONDS)
        if not report.failure:
            return standby, report
        log.debug("a standby did not suit its commit: %s", report.failure.message)
    await standby.close()
    return None
