"""From a failure to a staged patch: rules first, then a model, and evidence for each offer."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from grafthost import folders
from grafthost.door.models import Models
from grafthost.door.visit import Allowance, Visit
from grafthost.errors import GraftError
from grafthost.evidence.examiner import Evidence, Examiner
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Repair, RepairStatus
from grafthost.provisions import provisions_for
from grafthost.repair import records
from grafthost.repair.bench import Bench
from grafthost.repair.records import Patch
from grafthost.repair.rules import Case, Rule
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Release
from grafthost.runtime.boxes import Provisions
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.sandboxes.base import Sandbox
from grafthost.settings import Settings

AT_ONCE = 2
MAX_DIFF_CHARACTERS = 1_000_000
log = logging.getLogger(__name__)


class GaveUp(GraftError):
    """No patch can be offered. The message is the diagnosis that a person gets instead."""


@dataclass
class Candidate:
    commit: str
    summary: str
    proposed_by: str
    explanation: str = ""
    feedback: str = ""  # why it was turned down


@dataclass
class Job:
    repair: Repair
    failure: Failure
    last_good: Release | None
    sandbox: Sandbox
    provisions: Provisions

    @property
    def known_good(self) -> Sequence[str]:
        return self.last_good.packages if self.last_good else ()


class Workshop:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        builder: Builder,
        launcher: Launcher,
        examiner: Examiner,
        models: Models,
        rules: Sequence[Rule],
        scratch: Path,
    ) -> None:
        self._settings = settings.repair
        self._ledger = ledger
        self._builder = builder
        self._launcher = launcher
        self._examiner = examiner
        self._models = models
        self._rules = rules
        self._scratch = scratch
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def repair(self, id: str) -> None:
        async with self._slots:
            repair = await self._ledger.read(get, Repair, id)
            if repair.status != RepairStatus.WORKING:
                return
            try:
                summary, patch = await self._find_patch(await self._prepare(repair))
                packs = await self._builder.git.packs(patch.pin)
            except Exception as error:  # a rule may be a plugin, and a repair must come to an end
                unexpected = not isinstance(error, GraftError)
                headline = str(error).partition("\n")[0]
                log.warning("%s: no repair: %s", repair.agent, headline, exc_info=unexpected)
                await self._ledger.write(
                    records.give_up, id, repr(error) if unexpected else str(error)
                )
                return
        repair = await self._ledger.write(records.stage, id, summary, patch, packs)
        if repair.approval_id:
            log.warning("%s: a patch is waiting: graft review %s", repair.agent, repair.approval_id)

    async def _prepare(self, repair: Repair) -> Job:
        failure = Failure.model_validate(repair.failure)
        if failure.origin.branch is None:
            raise GaveUp(
                f"{failure.origin} is pinned to a tag or commit, so no branch can take a patch"
            )
        agent = await self._ledger.read(get, Agent, repair.agent_id)
        last_good = Release.model_validate(agent.last_good) if agent.last_good else None
        return Job(
            repair, failure, last_good, await self._launcher.for_repairs(), provisions_for(agent)
        )

    async def _find_patch(self, job: Job) -> tuple[str, Patch]:
        if await self._why_not_loading(job, job.failure.origin.commit) is None:
            raise GaveUp("the failure did not happen again in a fresh sandbox")
        baseline, last = None, None
        for proposer in (self._from_rules, self._from_model):
            async with aclosing(proposer(job)) as candidates:
                async for last in candidates:
                    if last.feedback:
                        continue
                    baseline = baseline or await self._examiner.baseline(
                        job.failure, job.last_good, job.provisions
                    )
                    evidence = await self._examiner.verify(
                        job.failure, last.commit, baseline, job.provisions
                    )
                    if not evidence.objections:
                        return last.summary, await self._describe(job, last, evidence)
                    last.feedback = "\n".join(evidence.objections[:20])
                    if evidence.tests:
                        last.feedback += f"\n\n{evidence.tests.log}"
        no_model = "" if self._models.names else ", and the host has no model to ask"
        if last is None:
            raise GaveUp(f"no rule fits this failure{no_model}")
        raise GaveUp(f"no patch passed{no_model}. The last, by {last.proposed_by}: {last.feedback}")

    async def _from_rules(self, job: Job) -> AsyncGenerator[Candidate]:
        origin = job.failure.origin
        mirror = await self._builder.git.mirror_with(origin)
        folder = PurePosixPath(origin.source.path)
        case = Case(
            job.failure, await self._builder.git.tree(origin) / folder, mirror, job.last_good
        )
        for rule in self._rules:
            remedies, author = iter(rule(case)), f"the rule {rule.__name__}"
            while remedy := await asyncio.to_thread(next, remedies, None):
                files = {str(folder / path): content for path, content in remedy.files.items()}
                message = _message(remedy.summary, job.failure, author)
                commit = await asyncio.to_thread(mirror.edit, origin.commit, files, message)
                feedback = await self._why_not_loading(job, commit, job.sandbox)
                yield Candidate(commit, remedy.summary, author, feedback=feedback or "")

    async def _from_model(self, job: Job) -> AsyncGenerator[Candidate]:
        if not self._models.names:
            return
        settings, origin = self._settings, job.failure.origin
        author = f"the model {self._models.choose(settings.model)['model']}"
        summary = f"Make {origin.source.short_name} load again"
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        bench = Bench(self._builder, self._launcher, job.sandbox, settings, job.failure, folder)
        calls = settings.steps * settings.rounds
        visit = Visit(
            ledger=self._ledger,
            models=self._models,
            owner=job.repair.id,
            epoch=job.repair.attempt,
            allowances=[Allowance(calls)],
            model=settings.model,
        )
        try:
            await bench.lay_out()
            brief = await bench.brief(
                job.last_good.pin_of(origin.source) if job.last_good else None
            )
            for _ in range(settings.rounds):
                explanation = await bench.work(brief, visit)
                commit = await bench.commit(_message(summary, job.failure, author))
                feedback = "it changes nothing" if commit == origin.commit else ""
                yield (candidate := Candidate(commit, summary, author, explanation, feedback))
                brief += f"\n\nYour last try, still in the copy, was refused: {candidate.feedback}"
        finally:
            await visit.end()
            await asyncio.to_thread(folders.remove, folder)

    async def _why_not_loading(
        self, job: Job, commit: str, sandbox: Sandbox | None = None
    ) -> str | None:
        try:
            build = await self._builder.as_pinned(job.failure.pins_with(commit))
            await self._examiner.load(build, job.known_good, sandbox, job.provisions)
        except Broken as error:
            return error.failure.message
        return None

    async def _describe(self, job: Job, candidate: Candidate, evidence: Evidence) -> Patch:
        origin = job.failure.origin
        assert origin.branch
        mirror = self._builder.git.mirror(origin.source.url)
        diff = await asyncio.to_thread(mirror.diff, origin.commit, candidate.commit)
        if len(diff) > MAX_DIFF_CHARACTERS:
            raise GaveUp(f"the patch is too long to review: {len(diff):,} characters")
        return Patch(
            url=origin.source.url,
            ref=origin.branch,
            named_by=origin.source.named_by,
            base=origin.commit,
            commit=candidate.commit,
            diff=diff,
            diagnosis=str(Broken(job.failure)),
            traceback=job.failure.traceback,
            proposed_by=candidate.proposed_by,
            explanation=candidate.explanation,
            sandbox=job.sandbox.name,
            evidence=evidence,
        )


def _message(summary: str, failure: Failure, author: str) -> str:
    """Only the host's own words: a forge acts on phrases such as "closes #1" in a message."""
    cause = failure.kind.replace("_", " ")
    return (
        f"{summary}\n\n{failure.origin.commit[:10]} did not load ({cause}). Proposed by {author}.\n"
    )
