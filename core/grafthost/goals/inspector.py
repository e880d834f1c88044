"""What the host itself sees of a step's commit, in fresh sandboxes."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from grafthost import critics
from grafthost.critics import Change, Finding
from grafthost.critics.change import Side
from grafthost.evidence.examiner import Tested, is_written
from grafthost.evidence.reports import Report
from grafthost.evidence.suites import is_test_file, scripts_of
from grafthost.goals.branches import Branches
from grafthost.goals.orders import Context
from grafthost.grants import Requests
from grafthost.repair.judge import Court
from grafthost.repair.patches import MAX_DIFF_CHARACTERS, Proof
from grafthost.repos.builds import Build, Checkout
from grafthost.repos.failures import Broken
from grafthost.repos.needs import Needs
from grafthost.runtime.workplaces import Confined

# These know what an agent's repo may do. In any other repo they can only raise a doubt.
_ADVISORY = ("escapes", "unprovided_imports")
_SETTINGS = ("pyproject.toml", "package.json")
_MARKER = re.compile(r"^(<{7} ours|>{7} theirs)\r?$", re.MULTILINE)


@dataclass
class Inspector:
    court: Court
    workplace: Confined
    branches: Branches
    context: Context
    _reports: dict[tuple[str, str], Report] = field(default_factory=dict)

    async def run(self, commit: str, command: str) -> Report:
        if (commit, command) not in self._reports:
            build, source = await self._build(commit), self.context.base.source
            report = await self.court.examiner.test(build, source, command=command)
            self._reports[commit, command] = report
        return self._reports[commit, command]

    async def of_a_task(self, start: str, commit: str, check: str, changes_tests: bool) -> Proof:
        """Unless the task may change tests, each that its check ran before must still run."""
        if not await self.branches.changed(start, commit):
            return self._proof(["it changed no file"])
        proof = await self._checked(start, commit, [check])
        if not (proof.objections or changes_tests):
            before, now = await self.run(start, check), await self.run(commit, check)
            proof.objections += [*now.lost_since(before), *await self._retuned(start, commit)]
        return proof

    async def shows_nothing_new(self, start: str, check: str, proof: Proof) -> bool:
        before = await self.run(start, check)
        return before.is_evidence and before.summary == proof.checks[0].summary

    async def of_a_merge(self, start: str, commit: str, checks: Iterable[str]) -> Proof:
        """A file that holds conflict markers has no settings to keep to."""
        proof = await self.of_the_whole(commit, checks)
        if not any(path.endswith(_SETTINGS) for path in self.context.conflicts or ()):
            proof.objections += await self._retuned(start, commit)
        return proof

    async def of_the_whole(self, commit: str, checks: Iterable[str]) -> Proof:
        """Every check passes, and the repo's own tests are no worse than they were."""
        base = self.context.base.commit
        proof = await self._checked(base, commit, checks)
        if not proof.objections and (suite := await self._suite()):
            before, now = await self.run(base, suite), await self.run(commit, suite)
            proof.tests_before, proof.tests = Tested.of(before), Tested.of(now)
            still_written = partial(is_written, await self._checkout(commit))
            proof.objections += now.regressions(before, still_written)
        elif not proof.objections:
            proof.findings.append(critics.flag("the repo has no test command that Graft knows"))
        run = scripts_of("; ".join(self.context.checks))
        for path in await self.branches.changed(base, commit):
            if path.removeprefix(f"{self.context.base.source.path}/") in run:
                proof.findings.append(critics.flag(f"it changes {path}, which a check runs"))
        if len(await self.branches.diff(base, commit)) > MAX_DIFF_CHARACTERS:
            proof.objections.append("it is too long to review")
        return proof

    async def _checked(self, start: str, commit: str, checks: Iterable[str]) -> Proof:
        paths = await self.branches.changed(start, commit)
        try:
            findings = await self._criticise(start, commit, paths)
        except Broken as error:
            return self._proof([error.failure.message])
        proof = self._proof([each.message for each in findings if each.blocks])
        proof.findings, proof.changed_test_files = findings, list(filter(is_test_file, paths))
        for command in () if proof.objections else dict.fromkeys(checks):
            report = await self.run(commit, command)
            proof.checks.append(Tested.of(report).model_copy(update={"ok": report.is_evidence}))
            if not report.is_evidence:
                failed = "".join(f"\n{id} fails" for id in report.with_result("failed")[:20])
                proof.objections.append(f"`{command}` did not pass: {report.summary}{failed}")
        return proof

    async def _criticise(self, start: str, commit: str, paths: list[str]) -> list[Finding]:
        old, new = await self._build(start), await self._build(commit)
        provide = partial(self.court.builder.environment, workplace=self.workplace)
        environment = await provide(new, testing=new.checkouts[0])
        try:
            packages = (await provide(old, testing=old.checkouts[0])).packages
        except Broken:  # which the task may be there to mend
            packages = ()
        change = Change(
            before=Side.of(old.checkouts[0].tree, packages, Needs.of(old, []).requests),
            after=Side.of(new.checkouts[0].tree, environment.packages, Needs.of(new, []).requests),
            paths=paths,
            import_path=environment.import_path(new.checkouts),
            allowed_packages=self.court.allowed_packages,
        )
        found = await asyncio.to_thread(critics.read, [*self.court.critics, markers], change)
        return [
            each.model_copy(update={"blocks": False}) if each.critic in _ADVISORY else each
            for each in found
            if each.critic != "size"  # which holds a patch to a repair's measure
        ]

    async def _retuned(self, start: str, commit: str) -> list[str]:
        old, new = [_test_settings(await self._checkout(each)) for each in (start, commit)]
        return ["it changes how the tests are run"] * (old != new)

    async def _suite(self) -> str | None:
        checkout = await self._checkout(self.context.base.commit)
        if command := checkout.manifest.options.test:
            return command
        files = (PurePosixPath(each.name) for each in checkout.root.rglob("*test*.py"))
        has_tests = any(each.match("test_*.py") or each.match("*_test.py") for each in files)
        return "pytest" if has_tests else None

    async def _build(self, commit: str) -> Build:
        await self.branches.mirror(commit)
        return await self.court.builder.as_any_repo(self.context.pins_at(commit))

    async def _checkout(self, commit: str) -> Checkout:
        return (await self._build(commit)).checkouts[0]

    def _proof(self, objections: list[str]) -> Proof:
        return Proof(sandbox=self.workplace.sandbox.name, loads=True, objections=objections)


def _test_settings(checkout: Checkout) -> tuple[object, ...]:
    package = Side(checkout.root, (), Requests()).read("package.json")
    script = re.findall(r'"(?:pre|post)?test[\w:-]*"\s*:\s*"(?:[^"\\]|\\.)*"', package)
    return checkout.manifest.pytest_settings, checkout.manifest.options.test, script


def markers(change: Change) -> Iterable[Finding]:
    for line in change.added_lines:
        if _MARKER.match(line.text):
            yield critics.block(f"{line} holds a conflict marker")
