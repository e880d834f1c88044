"""One task: rounds of work on a copy, until the host sees its check pass."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel
from sqlmodel import Session, col, select

from grafthost import prompts
from grafthost.approvals import pauses
from grafthost.common.folders import digest
from grafthost.common.text import shortened
from grafthost.door.visit import Held
from grafthost.errors import Refused, Unavailable
from grafthost.evidence.suites import is_test_file, is_test_setup, scripts_of
from grafthost.goals import briefing, workers
from grafthost.goals.orders import Stopped
from grafthost.goals.site import Site
from grafthost.graphs.steps import AgentStep
from grafthost.ledger import agents
from grafthost.ledger.tables import Call
from grafthost.repair.patches import Proof
from grafthost.runtime.forks import Outcome
from grafthost.settings.goals import Worker

ACCOUNT_CHARACTERS, LOG_CHARACTERS = 2_000, 3_000
SAME_FAILURES = 3
ALL_CHECKS = "each check of the merged tasks"  # stands for the check of a task that mends a merge
_CHECKER = re.compile(r"(^|[/_-])(tests?|checks?|verify|ci)([/_.-]|$)")


class Round(BaseModel):
    commit: str
    diff: str  # its digest
    account: str
    put_back: list[str]


@dataclass
class TaskWork:
    site: Site
    step: AgentStep
    start: str
    rounds: list[tuple[Round, Proof]] = field(default_factory=list)

    async def finish(self) -> tuple[Round, Proof]:
        """Each round and its proof is journalled, so a crash costs only the one under way."""
        visit = self.site.visit
        visit.is_confined = True
        visit.policy = visit.policy.model_copy(update={"guards": visit.policy.guards.for_code()})
        async with self.site.means.room_for_tasks:
            for number in range(1, self.site.means.settings.goals.rounds + 1):
                made = await visit.once(f"round {number}", Round, self._work)
                proof = await visit.once(f"proof {number}", Proof, partial(self._prove, made))
                self.rounds.append((made, proof))
                if not proof.objections:
                    return made, proof
                self._check_for_headway()
        raise self._stopped("unproven", f"it is not done after {len(self.rounds)} rounds")

    def _check_for_headway(self) -> None:
        diffs = [made.diff for made, _ in self.rounds]
        failures = [proof.objections for _, proof in self.rounds]
        if diffs[-2:] == [digest("")] * 2:
            raise self._stopped("unproven", "its worker stopped twice with nothing to show")
        if diffs[-1] in diffs[:-1]:
            raise self._stopped("stalemate", "its worker is back at files that have failed before")
        if failures[-SAME_FAILURES:] == failures[-1:] * SAME_FAILURES:
            raise self._stopped("stalemate", f"it has failed alike {SAME_FAILURES} times")

    def _stopped(self, outcome: str, why: str) -> Stopped:
        outcome = "conflict" if self.site.context.is_for_a_merge else outcome
        return Stopped(outcome, f"{why}: {'; '.join(self.rounds[-1][1].objections)}")

    @property
    def _checks(self) -> list[str]:
        return self.site.changes.checks if self.site.context.is_for_a_merge else self.step.commands

    async def _prove(self, made: Round) -> Proof:
        site, step = self.site, self.step
        assert step.check
        if self.site.context.is_for_a_merge:
            return await site.inspector.of_a_merge(self.start, made.commit, site.changes.checks)
        return await site.inspector.of_a_task(
            self.start, made.commit, step.check, step.changes_tests
        )

    async def _work(self) -> Round:
        site = self.site
        begin = self.rounds[-1][0].commit if self.rounds else self.start
        draft = await site.visit.ledger.read(_latest_draft, site.visit.owner, len(self.rounds))
        async with site.workers_at(draft or begin) as at:
            try:
                outcome = await self._have_it_done(at, draft)
            except Held:
                await self._on_hold(at)
                raise
            edited = await at.copy.commit(f"{site.name}\n")
        commit = await self._with_the_old_tests(edited)
        said = f"It was stopped: {outcome.error.message}" if outcome.error else outcome.output
        return Round(
            commit=await site.branches.keep(commit),
            diff=digest(await site.branches.diff(self.start, commit)),
            account=shortened(site.visit.redact(str(said)), ACCOUNT_CHARACTERS),
            put_back=await site.branches.changed(edited, commit),
        )

    async def _on_hold(self, at: workers.Workers) -> None:
        """A replay strays at the first test that prints its time, so the edits so far are kept."""
        visit = self.site.visit
        if not ((hold := visit.hold) and hold.kind == pauses.KIND and hold.call):
            return
        if "account" not in hold.subject:
            visit.hold = None  # a loop is for no person to prolong
            raise Stopped("looping", hold.summary.partition(": ")[2])
        draft = await at.copy.commit(f"{self.site.name}\n")
        if draft != at.copy.origin.commit:
            kept = [len(self.rounds), await self.site.branches.keep(draft)]
            hold.call.route = {**(hold.call.route or {}), "draft": kept}

    async def _have_it_done(self, at: workers.Workers, draft: str | None) -> Outcome:
        """Edits made before its steps or its time ran out are still worth examining."""
        site, step, visit = self.site, self.step, self.site.visit
        prompt = self._prompt(draft)
        if step.agent:
            agent = await visit.ledger.look_up(agents.named, step.agent, visit.team)
            build = (await site.means.health.choose(agent))[0].build
            outcome = await at.agent(prompt, agent, build, step.check or "")
        elif step.worker:
            outcome = await at.command_line(prompt, workers.named(at.settings, step.worker))
        else:
            outcome = await at.loop(prompt)
        trouble = visit.trouble
        if trouble and (isinstance(trouble, Unavailable) or trouble.kind == Refused.kind):
            raise trouble
        return outcome

    def _prompt(self, draft: str | None) -> prompts.Prompt:
        site, step, visit = self.site, self.step, self.site.visit
        context, settings = site.context, site.means.settings.goals
        role = "integrator" if context.is_for_a_merge else "worker"
        if approved := context.approved.get(role):
            visit.approved_model, *visit.fallbacks = approved
        aims = {
            "The goal": context.purpose,
            "What reviewers asked of earlier results": "\n".join(context.comments),
            "The design": context.design,
        }
        own = {
            f"Your task: {site.name}": step.text,
            "It changes tests": "You may edit the tests that exist." * step.changes_tests,
            "What must pass": "\n".join(self._checks),
            "Your last try, still in the copy, was refused": self._feedback(),
            "You were interrupted": f"Your edits are in the copy ({draft}). Go on."
            if draft
            else "",
        }
        parts = aims | context.documents | context.background | own
        if step.worker and _takes_an_argument(workers.named(settings, step.worker)):
            shorter = briefing.cuts(aims | own, context.documents, context.background)
            parts |= shorter
            for title in shorter:
                visit.emit(f"{title}: cut short, to fit the command of {step.worker}.\n")
        usual = settings.integrator if context.is_for_a_merge else context.model
        return prompts.compose(visit, role, prompts.sections(parts), step.model or usual)

    def _feedback(self) -> str:
        if not self.rounds:
            return ""
        made, proof = self.rounds[-1]
        put_back = [f"{path} was put back as it was." for path in made.put_back]
        return "\n".join([*proof.objections, *put_back, proof.log_of_a_failure[-LOG_CHARACTERS:]])

    async def _with_the_old_tests(self, commit: str) -> str:
        if self.step.changes_tests:
            return commit
        site, mirror = self.site, await self.site.branches.mirror(self.start)
        folder = f"{site.context.base.source.path}/"
        # Any other file that a check runs may be the product itself.
        scripts = set(filter(_CHECKER.search, scripts_of("; ".join(site.context.checks))))

        def is_kept(path: str) -> bool:
            within = path.removeprefix(folder)
            if path in (site.context.conflicts or ()):
                return False
            if is_test_setup(path):
                return True
            return (is_test_file(within) or within in scripts) and mirror.holds(self.start, path)

        kept = set(filter(is_kept, await site.branches.changed(self.start, commit)))
        return await asyncio.to_thread(mirror.blend, commit, self.start, kept.__contains__)


def _takes_an_argument(worker: Worker) -> bool:
    """A variable has the same limit. `{task_file}` has none."""
    return any("{task}" in each for each in (*worker.command, *worker.env.values()))


def _latest_draft(session: Session, owner: str, rounds_done: int) -> str | None:
    routes = session.exec(select(Call.route).filter_by(owner=owner).order_by(col(Call.id)))
    drafts: dict[int, str] = dict(each["draft"] for each in routes if each and "draft" in each)
    return drafts.get(rounds_done)
