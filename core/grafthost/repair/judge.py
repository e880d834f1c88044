"""Decides whether a candidate may be shown to a reviewer, from what the host itself observes."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from grafthost import critics
from grafthost.critics import Change, Critic, Finding
from grafthost.critics.change import Side
from grafthost.errors import Unavailable
from grafthost.evidence.examiner import Baseline, Examiner
from grafthost.evidence.replays import Replayed, Replayer
from grafthost.grants import Requests
from grafthost.ledger.tables import Run
from grafthost.repair.job import GaveUp, Job
from grafthost.repair.patches import Proof
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Broken
from grafthost.repos.needs import Needs
from grafthost.repos.sources import Release
from grafthost.runtime.sandboxes.base import Sandbox


@dataclass(frozen=True)
class Court:
    """What every judge works with."""

    builder: Builder
    examiner: Examiner
    replayer: Replayer
    critics: Sequence[Critic]
    allowed_packages: Collection[str] | None


@dataclass
class Judge:
    court: Court
    job: Job
    reproduced: str = ""
    _control: dict[str, str] | None = field(default=None, init=False)  # verdicts at last good
    _baseline: Baseline | None = field(default=None, init=False)

    async def reproduce(self) -> None:
        job = self.job
        failing = [job.event] if job.event and job.failure.kind == "run" else []
        try:
            replays = await self._replay(job.failure.origin.commit, failing)
        except Broken as error:
            self.reproduced = error.failure.message
            return
        if not replays or replays[0].verdict != "failed":
            seen = "".join(f": {each}" for replay in replays for each in replay.details[:1])
            raise GaveUp(f"the failure did not happen again in a fresh sandbox{seen}")
        self.reproduced = replays[0].details[0]

    async def try_in(self, sandbox: Sandbox, commit: str) -> str:
        """Why a commit does not load there, as a quick test before the full one."""
        try:
            with suppress(Unavailable):  # a container may lack the Python that would serve it
                await self._replay(commit, [], sandbox)
        except Broken as error:
            return error.failure.message
        return ""

    async def examine(self, commit: str, is_revert: bool) -> Proof:
        job, examiner = self.job, self.court.examiner
        runs = [*filter(None, [job.event]), *job.successes]
        proof = Proof(sandbox=job.sandbox.name, loads=False)
        try:
            replays = await self._replay(commit, runs)
            findings = await self.criticise(commit)
        except Broken as error:
            proof.objections = [f"{error.failure.message}\n{error.failure.traceback}".strip()]
            return proof
        for each in replays:
            each.is_the_failure = job.event is not None and each.run == job.event.id
        proof.objections = [
            *await self._uncured(replays, runs),
            *(each.message for each in findings if each.blocks),
        ]
        if proof.objections:
            return proof
        self._baseline = self._baseline or await examiner.baseline(
            job.failure, job.last_good, job.provisions
        )
        # With the packages that it would be served with, and not those that last worked.
        baseline = self._baseline.model_copy(update={"known_good": ()})
        evidence = await examiner.verify(job.failure, commit, baseline, job.provisions, is_revert)
        return Proof(
            **dict(evidence), reproduced=self.reproduced, replays=replays, findings=findings
        )

    async def criticise(self, commit: str) -> list[Finding]:
        court, job = self.court, self.job
        build = await court.builder.as_pinned(job.failure.pins_with(commit))
        environment = await court.examiner.environment(build)
        tree = build.checkouts[build.index_of(job.failure.origin.source)].tree
        paths = await asyncio.to_thread(job.mirror.changed_paths, job.failure.origin.commit, commit)
        change = Change(
            before=await self._before(),
            after=Side.of(tree, environment.packages, Needs.of(build, []).requests),
            paths=paths,
            import_path=environment.import_path(build.checkouts),
            allowed_packages=court.allowed_packages,
        )
        return await asyncio.to_thread(critics.read, court.critics, change)

    async def _before(self) -> Side:
        """The broken commit. What the last good one had is not new either."""
        builder, job = self.court.builder, self.job
        packages, requests = [*job.known_good], Requests()
        for pins in (job.last_good.pins if job.last_good else (), job.failure.pins):
            with suppress(Broken, Unavailable):
                if pins:
                    build = await builder.as_pinned(pins)
                    requests = Needs.of(build, []).requests
                    packages += (
                        await self.court.examiner.environment(build, job.known_good)
                    ).packages
        return Side.of(await builder.git.tree(job.failure.origin), packages, requests)

    async def _replay(
        self, commit: str, runs: Sequence[Run], sandbox: Sandbox | None = None
    ) -> list[Replayed]:
        return await self._replay_on(
            Release(pins=self.job.failure.pins_with(commit)), runs, sandbox
        )

    async def _replay_on(
        self, release: Release, runs: Sequence[Run], sandbox: Sandbox | None = None
    ) -> list[Replayed]:
        court = self.court
        build = await court.builder.as_pinned(release.pins)
        async with court.examiner.loaded(
            build, release.packages, sandbox, self.job.provisions
        ) as worker:
            return await court.replayer.replay(worker, build, runs)

    async def _uncured(self, replays: Sequence[Replayed], runs: Sequence[Run]) -> list[str]:
        """A replay has no data folder, so what also fails at the last good commit is only shown."""
        failed = [each for each in replays if each.verdict == "failed"]
        if failed and self._control is None and self.job.last_good:
            with suppress(Broken):
                self._control = {
                    each.run: each.verdict
                    for each in await self._replay_on(self.job.last_good, runs)
                }

        def blocks(replay: Replayed) -> bool:
            if replay.is_the_failure and self.job.failure.kind == "run":
                return True
            return self._control[replay.run] != "failed" if self._control else bool(replay.defect)

        return [
            f"{each.run} fails: {each.details[0]}"
            + (f"\n{each.defect.traceback}" if each.defect else "")
            for each in filter(blocks, failed)
        ]
