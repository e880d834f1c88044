"""Where candidates come from, cheapest first."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath

from grafthost.budgets.caps import Terms
from grafthost.budgets.shortfalls import OverBudget
from grafthost.door.models import Models
from grafthost.door.visit import Visit
from grafthost.errors import Unavailable
from grafthost.evidence.copies import copy_of
from grafthost.guards.masking import Masker
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, ApprovalStatus
from grafthost.memory import learning
from grafthost.repair import briefs, editing, merging
from grafthost.repair.job import Candidate, Job
from grafthost.repair.judge import Judge
from grafthost.repair.rules import Case, Remedy, Rule
from grafthost.repos.builds import Builder
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.workplaces import Confined
from grafthost.settings import Settings

log = logging.getLogger(__name__)
REFUSED = "Your last try, still in the copy, was refused: "


@dataclass(frozen=True)
class Proposers:
    settings: Settings
    ledger: Ledger
    builder: Builder
    launcher: Launcher
    models: Models
    rules: Sequence[Rule]

    async def candidates(self, judge: Judge) -> AsyncGenerator[Candidate]:
        """The caller sets `feedback` on one that it turns down, before it asks for the next."""
        job, origin = judge.job, judge.job.failure.origin
        if rebased := await self._rebased(job):
            yield rebased
        root = await self.builder.git.tree(origin) / origin.source.path
        case = Case(job.failure, root, job.mirror, job.last_good)
        reverts = []
        for rule in self.rules:
            author, remedies = f"the rule {rule.__name__}", _remedies(rule, case)
            while remedy := await asyncio.to_thread(next, remedies, None):
                if remedy.is_revert:
                    reverts.append((author, chain([remedy], remedies)))
                    break
                yield await self._apply(judge, author, remedy)
        # An outage ends the repair, which can be retried: the model might yet beat a revert.
        if self.models.names:
            async with aclosing(self._from_model(job)) as patches:
                async for candidate in patches:
                    yield candidate
        for author, rest in reverts:
            while remedy := await asyncio.to_thread(next, rest, None):
                yield await self._apply(judge, author, remedy)

    async def _rebased(self, job: Job) -> Candidate | None:
        """The proposal that the branch moved away from."""
        for approval, patch, _ in job.earlier[:1]:
            if approval.status == ApprovalStatus.SUPERSEDED and not (patch.is_revert or patch.goal):
                message, onto = (
                    job.message(approval.summary, patch.proposed_by),
                    job.failure.origin.commit,
                )
                with suppress(Unavailable):  # the cache has lost it
                    if commit := await asyncio.to_thread(
                        merging.carry, job.mirror, patch.base, patch.commit, onto, message
                    ):
                        explanation = f"Rebased from {approval.id}. {patch.explanation}".strip()
                        return Candidate(commit, approval.summary, patch.proposed_by, explanation)
        return None

    async def _apply(self, judge: Judge, author: str, remedy: Remedy) -> Candidate:
        job, origin = judge.job, judge.job.failure.origin
        files = {
            str(PurePosixPath(origin.source.path, path)): text
            for path, text in remedy.files.items()
        }
        commit = await asyncio.to_thread(
            job.mirror.edit, origin.commit, files, job.message(remedy.summary, author)
        )
        also_serves = job.sandbox is await self.launcher.for_agents()  # so the judge will load it
        feedback = "" if also_serves else await judge.try_in(job.sandbox, commit)
        return Candidate(
            commit, remedy.summary, author, is_revert=remedy.is_revert, feedback=feedback
        )

    async def _from_model(self, job: Job) -> AsyncGenerator[Candidate]:
        settings, name = self.settings.repair, job.failure.origin.source.short_name
        author = f"the model {self.models.choose(settings.model)['model']}"
        summary = f"Make {name} {'run' if job.failure.kind == 'run' else 'load'} again"
        masker, account = Masker(), f"{job.repair.id} {job.repair.attempt}"
        agent = await self.ledger.look_up(get, Agent, job.repair.agent_id)
        policy = self.settings.policy_for(agent.team, agent.policy)
        visit = Visit(
            ledger=self.ledger,
            models=self.models,
            owner=job.repair.id,
            epoch=job.repair.attempt,
            terms=Terms(account, dollars=settings.dollars, calls=settings.steps * settings.rounds),
            team=agent.team,
            agent=agent,
            policy=policy.model_copy(update={"guards": policy.guards.for_code()}),
            model=settings.model,
        )
        failure, workplace = job.failure, Confined(self.launcher, job.sandbox)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(visit.end)
            copy = await stack.enter_async_context(
                copy_of(self.builder, workplace, failure.pins, failure.origin)
            )
            lessons = await learning.lessons(self.ledger, self.models.secrets.redact, agent.id)
            brief = await briefs.write(self.builder.git, job, masker, lessons)
            for _ in range(settings.rounds):
                if isinstance(visit.trouble, OverBudget):
                    return
                explanation = await editing.work(copy, brief, visit, settings)
                commit = await copy.commit(job.message(summary, author))
                yield (candidate := Candidate(commit, summary, author, explanation))
                brief += f"\n\n{REFUSED}{masker.mask(candidate.feedback)}"


def _remedies(rule: Rule, case: Case) -> Iterator[Remedy]:
    try:
        yield from rule(case)
    except Exception:  # it may be a plugin, and the others deserve their turn
        log.exception("the rule %s failed", rule.__name__)
