"""Sees for itself, in a fresh sandbox, whether code loads and how its tests do."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError

from pydantic import BaseModel, ValidationError

from grafthost.common.formats import read_text
from grafthost.errors import GraftError
from grafthost.evidence.reports import Report, needing_network, read_junit
from grafthost.evidence.suites import is_test_file, scripts_of
from grafthost.repos import manifest
from grafthost.repos.builds import Build, Builder, Checkout
from grafthost.repos.environments import Environment
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Release, Source
from grafthost.runtime.boxes import NO_PROVISIONS, Contents, Provisions
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.sandboxes.base import Sandbox
from grafthost.runtime.worker import Report as LoadReport
from grafthost.runtime.worker import Worker
from grafthost.runtime.workplaces import Confined
from grafthost.settings import Limits

LOG_CHARACTERS = 8_000


class Tested(BaseModel):
    """A report, as a person is shown it."""

    commit: str
    command: str
    ok: bool
    summary: str
    failed: list[str]
    log: str

    @classmethod
    def of(cls, report: Report) -> "Tested":
        shown = {"ok": report.ok, "summary": report.summary, "failed": report.with_result("failed")}
        return cls.model_validate(report.model_dump() | shown)


class Evidence(BaseModel):
    """What the host observed of a patch. A patch with objections is never staged."""

    sandbox: str
    loads: bool
    tests: Tested | None = None
    tests_before: Tested | None = None
    changed_test_files: list[str] = []
    objections: list[str] = []


class Baseline(BaseModel):
    """What a patch is held against."""

    known_good: Sequence[str]
    report: Report | None = None
    test_settings: dict[str, Any] | None = None


class _Finished(BaseModel):
    exit_code: int
    report: str | None


class Examiner:
    def __init__(self, builder: Builder, launcher: Launcher, limits: Limits) -> None:
        self._builder = builder
        self._launcher = launcher
        self._limits = limits

    async def environment(
        self, build: Build, known_good: Sequence[str] = (), sandbox: Sandbox | None = None
    ) -> Environment:
        """Here and below, the sandbox is by default the serving one."""
        workplace = Confined(self._launcher, sandbox or await self._launcher.for_agents())
        return await self._builder.environment(build, workplace, known_good=known_good)

    async def load(
        self,
        build: Build,
        known_good: Sequence[str] = (),
        sandbox: Sandbox | None = None,
        provisions: Provisions = NO_PROVISIONS,
    ) -> LoadReport:
        """What loading showed. Raises `Broken` unless the build loads."""
        return await self._launcher.try_loading(
            *await self._to_load(build, known_good, sandbox, provisions)
        )

    @asynccontextmanager
    async def loaded(
        self,
        build: Build,
        known_good: Sequence[str] = (),
        sandbox: Sandbox | None = None,
        provisions: Provisions = NO_PROVISIONS,
    ) -> AsyncIterator[Worker]:
        """A fresh worker that is ready to run the build."""
        async with self._launcher.fresh(
            *await self._to_load(build, known_good, sandbox, provisions)
        ) as worker:
            yield worker

    async def test(
        self,
        build: Build,
        source: Source,
        known_good: Sequence[str] = (),
        provisions: Provisions = NO_PROVISIONS,
        command: str | None = None,
    ) -> Report:
        sandbox = await self._launcher.for_agents()
        index = build.index_of(source)
        checkout = build.checkouts[index]
        command = command or checkout.manifest.options.test or "pytest"
        report = partial(Report, commit=checkout.pin.commit, command=command)
        try:
            environment = await self._builder.environment(
                build, Confined(self._launcher, sandbox), testing=checkout, known_good=known_good
            )
        except Broken as error:
            return report(exit_code=None, results=None, obstacle=error.failure.message)
        contents = Contents(build.checkouts, environment).given(provisions)
        async with self._launcher.fresh(sandbox, contents) as worker:
            job = {"job": "test", "index": index, "command": command, "folder": source.path}
            outcome = await worker.do(job, self._limits.test_seconds)
        log = outcome.log + (outcome.error.message if outcome.error else "")
        return report(log=log[-LOG_CHARACTERS:], **_read_results(outcome.output))

    async def baseline(
        self, failure: Failure, last_good: Release | None, provisions: Provisions = NO_PROVISIONS
    ) -> Baseline:
        """The tests at the last good commit, or with none, at the broken one."""
        source = failure.origin.source
        usable = last_good if last_good and last_good.pin_of(source) else Release(pins=failure.pins)
        found = Baseline(known_good=last_good.packages if last_good else ())
        # How tests are run is the author's choice, so the broken commit's wins if it can be read.
        for pins in (usable.pins, failure.pins):
            with suppress(Broken):
                build = await self._builder.as_pinned(pins)
                found.test_settings = _test_settings(build.checkouts[build.index_of(source)])
                if pins is usable.pins and found.report is None:
                    report = await self.test(build, source, found.known_good, provisions)
                    found.report = None if report.obstacle else report
        return found

    async def verify(
        self,
        failure: Failure,
        commit: str,
        baseline: Baseline,
        provisions: Provisions = NO_PROVISIONS,
        is_revert: bool = False,
    ) -> Evidence:
        """With this commit, which loads, in place of the broken one, are the tests no worse?"""
        origin = failure.origin
        # A revert cannot pass the tests that came with what it undoes.
        tests_from = baseline.report.commit if is_revert and baseline.report else origin.commit
        evidence = Evidence(sandbox=(await self._launcher.for_agents()).name, loads=True)
        mirror = self._builder.git.mirror(origin.source)
        try:
            patched = await self._builder.as_pinned(failure.pins_with(commit))
            with_old_tests = await asyncio.to_thread(
                mirror.blend,
                commit,
                tests_from,
                lambda path: _is_test_of(origin.source, path, baseline),
            )
            pins = failure.pins_with(with_old_tests)
            build = await self._builder.as_pinned(pins)
            report = await self.test(build, origin.source, baseline.known_good, provisions)
        except Broken as error:
            evidence.objections.append(
                f"{error.failure.message}\n{error.failure.traceback}".strip()
            )
            return evidence
        checkout = build.checkouts[build.index_of(origin.source)]
        evidence.tests = Tested.of(report.model_copy(update={"commit": commit}))
        if baseline.test_settings not in (None, _test_settings(checkout)):
            evidence.objections.append("the patch changes how the tests are run")
        if baseline.report:
            evidence.tests_before = Tested.of(baseline.report)
            evidence.objections += report.regressions(
                baseline.report, lambda id: is_written(checkout, id)
            )
        if with_old_tests != commit and not evidence.objections:
            evidence.changed_test_files = await asyncio.to_thread(
                mirror.changed_paths, with_old_tests, commit
            )
            own = await self.test(patched, origin.source, baseline.known_good, provisions)
            evidence.tests = Tested.of(own)
            written = partial(is_written, patched.checkouts[patched.index_of(origin.source)])
            worse = own.regressions(report, written)
            evidence.objections += [f"as the patch changes the tests, {each}" for each in worse]
        return evidence

    async def _to_load(
        self,
        build: Build,
        known_good: Sequence[str],
        sandbox: Sandbox | None,
        provisions: Provisions,
    ) -> tuple[Sandbox, Contents]:
        sandbox = sandbox or await self._launcher.for_agents()
        environment = await self.environment(build, known_good, sandbox)
        return sandbox, Contents(build.checkouts, environment, preload=True).given(provisions)


def _read_results(output: Any) -> dict[str, Any]:
    try:
        finished = _Finished.model_validate(output)
        results = None if finished.report is None else read_junit(finished.report)
    except (ValidationError, ParseError):
        return {"exit_code": None, "results": None}
    return {
        "exit_code": finished.exit_code,
        "results": results,
        "offline": needing_network(finished.report) if finished.report else [],
    }


def _test_settings(checkout: Checkout) -> dict[str, Any]:
    return {"command": checkout.manifest.options.test, "pytest": checkout.manifest.pytest_settings}


def _is_test_of(source: Source, path: str, baseline: Baseline) -> bool:
    """The agent's own folder may be called `tests/agent` without all of it being a test."""
    path, command = (
        path.removeprefix(f"{source.path}/"),
        (baseline.test_settings or {}).get("command"),
    )
    return is_test_file(path) or path in scripts_of(command or "")


def is_written(checkout: Checkout, test_id: str) -> bool:
    parts = test_id.partition("[")[0].split("::")
    try:
        return f"def {parts[-1]}(" in read_text(manifest.inside(checkout.root, parts[0]))
    except (GraftError, OSError, ValueError):
        return False
