"""A goal's whole story: take in, plan, approve, execute, close."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from grafthost.approvals.holds import Hold
from grafthost.budgets import caps
from grafthost.door.requests import result
from grafthost.door.run_visit import RunVisit
from grafthost.errors import GraftError, Refused
from grafthost.evidence.reports import Report
from grafthost.goals.branches import Branches
from grafthost.goals.intake import Intake, take_in
from grafthost.goals.orders import Context, Stopped
from grafthost.goals.planning import Draft, Planner, faults
from grafthost.goals.shapes import Goal, Plan
from grafthost.goals.site import Means, Site
from grafthost.goals.walk import Walk
from grafthost.graphs.steps import AgentStep, GitStep, Step
from grafthost.ledger import runs
from grafthost.ledger.tables import Call
from grafthost.memory import learning
from grafthost.repos.registered import source_of
from grafthost.repos.sources import Release

_FALLBACKS = ("balanced", "powerful", "fast")


@dataclass
class Pursuit:
    means: Means
    visit: RunVisit
    goal: Goal
    ref: str | None

    async def finish(self) -> dict[str, Any]:
        visit, goal, settings = self.visit, self.goal, self.means.settings.goals
        guards = visit.policy.guards
        guards = guards.for_code().model_copy(update={"injection": guards.injection})
        visit.policy = visit.policy.model_copy(update={"guards": guards})
        visit.terms = replace(visit.terms, dollars=goal.dollars)
        if goal.suggested_by:
            await self._ask_for_leave()

        release = await self._pin()
        visit.fallbacks = self._route(goal.model or settings.planner)
        intake, baseline = await self._take_in(release), await self._try_the_check(release)
        planner = Planner(visit, settings, goal, intake, baseline)
        if goal.interview or goal.stop_after == "design":
            visit.emit("Writing the design.\n")
            await planner.interview()
        told: dict[str, Any] = {"outcome": "designed", "design": planner.design}
        if goal.stop_after == "design":
            return told

        plan, approved = await self._agree_on_a_plan(planner, release)
        told |= {"outcome": "planned", "plan": plan.model_dump() | {"check": goal.check}}
        if goal.stop_after == "plan":
            return told

        visit.emit("Carrying out the plan.\n")
        context = Context(
            pins=release.pins,
            purpose=goal.text,
            design=planner.design,
            documents=goal.titled_documents,
            background=intake.background,
            comments=goal.comments,
            checks=[*(each.check for each in plan.tasks), *filter(None, [goal.check])],
            approved=approved,
            closes=goal.closes,
        )
        return told | {"outcome": "proposed"} | await self._execute(plan, context)

    async def _ask_for_leave(self) -> None:
        summary = f"Plan this goal, which {self.goal.suggested_by} suggests: {self.goal.headline}"
        details = {"goal": self.goal.text, "repo": self.visit.agent.url}
        if not await result(self.visit.ask_person("approval", summary, details)):
            raise Stopped("rejected", "a reviewer rejected the suggestion")

    async def _pin(self) -> Release:
        visit, builder = self.visit, self.means.court.builder
        if visit.run.release is None:
            source = source_of(visit.agent).model_copy(update={"ref": self.ref})
            build = await builder.as_any_repo([await builder.git.resolve(source)])
            await Branches(builder.git, visit, build.pins[0]).keep(build.pins[0].commit)
            pinned = Release(pins=build.pins).model_dump(mode="json")
            if not await visit.ledger.write(runs.amend, visit.run, release=pinned):
                raise Refused("the run has ended")
        return Release.model_validate(visit.run.release)

    async def _take_in(self, release: Release) -> Intake:
        base, goal = release.pins[0], self.goal
        self.visit.emit(f"Reading {base}.\n")
        tree = await self.means.court.builder.git.tree(base)
        reads = goal.interview or not goal.tasks
        read = partial(take_in, self.visit, tree, base.source.path, goal.text, reads=reads)
        return await self.visit.once("intake", Intake, read)

    async def _try_the_check(self, release: Release) -> str:
        """So that a plan can mend what is already wrong, before any task is paid for."""
        site = await Site.open(self.means, self.visit, Context(pins=release.pins, purpose=""))

        run = partial(site.inspector.run, release.commit, self.goal.check or "true")
        report = await self.visit.once("baseline", Report, run)
        if not (self.goal.check or report.obstacle):
            return ""
        what = f"`{report.command}`" if self.goal.check else "a check"
        said = f"Before any work, {what}: {report.summary}\n"
        self.visit.emit(said)
        return said + ("" if report.ok else report.log)

    async def _agree_on_a_plan(
        self, planner: Planner, release: Release
    ) -> tuple[Plan, dict[str, list[str]]]:
        revisions: list[str] = []
        draft = await planner.draft(revisions, None)
        while self.goal.stop_after != "plan" or draft.objections:
            call = await self._ask_about(draft, planner.design, release, len(revisions))
            if call.response is True:
                return draft.plan, call.request["models"]
            revisions.append(call.response)
            draft = await planner.draft(revisions, draft.plan)
        return draft.plan, {}

    async def _ask_about(self, draft: Draft, design: str, release: Release, number: int) -> Call:
        """Its response is True, or what the reviewer wants changed."""
        visit, goal, plan, settings = self.visit, self.goal, draft.plan, self.means.settings.goals
        roles = {
            "worker": goal.model or plan.model,
            "integrator": goal.model or settings.integrator,
        }
        budget = caps.of_run(visit.owner, visit.agent, visit.policy.budget, visit.terms)
        subject = {
            "goal": goal.text,
            "repo": visit.agent.url,
            "base": release.commit,
            "documents": [each.model_dump() for each in goal.documents],
            "closes": goal.closes,
            "design": design,
            "tasks": [each.model_dump() for each in plan.tasks],
            "check": goal.check,
            "dollars": budget.limits.dollars,
            "models": {role: self._route(model) for role, model in roles.items()},
            "worker": goal.worker,
            "stop_after": goal.stop_after,
            "objections": draft.objections,
            "faults": list(faults(plan.tasks)),
        }

        async def act(call: Call) -> None:
            visit.wait(Hold("plan", plan.title, subject, call))

        try:
            return await visit.ask("plan", subject, act, [visit.run.id, number])
        except GraftError as error:
            raise Stopped("rejected", str(error)) if error.kind == Refused.kind else error from None

    def _route(self, model: str) -> list[str]:
        """That model, and then the host's other tiers, for when its provider says to wait."""
        models = self.visit.models
        spares = [tier for tier in _FALLBACKS if tier in models.names]
        return list(dict.fromkeys([models.choose(model)["model"], *spares]))

    async def _execute(self, plan: Plan, context: Context) -> dict[str, Any]:
        goal, steps = self.goal, dict[str, Step]()
        is_a_command = goal.worker in self.means.settings.goals.all_workers
        for task in plan.tasks:
            steps[task.name] = AgentStep(
                **task.model_dump(include={"text", "check", "needs", "changes_tests"}),
                title=task.text.strip().partition("\n")[0][:200],
                agent=None if is_a_command else goal.worker,
                worker=goal.worker if is_a_command else None,
            )
        walk = Walk(self.means.flow, self.visit, steps, context)
        last = "_integrate" if "integrate" in steps else "integrate"
        steps[last] = GitStep(
            title="Merge, check and propose",
            needs=tuple(walk.last_steps),
            check=goal.check,
            propose=plan.title,
        )
        try:
            await walk.finish()
        except Stopped as error:
            if error.kind in Stopped.KINDS:
                await self._learn(plan, [f"it ended as {error.kind}: {error}"])
            raise
        whole, done = (
            walk.outputs[last],
            {each.name: walk.outputs[each.name] for each in plan.tasks},
        )
        await self._learn(plan, _lessons(done, whole))
        self.visit.emit(f"The result waits for a reviewer: graft review {whole['approval']}\n")
        tasks = [{"name": name, "account": each["account"]} for name, each in done.items()]
        return {**whole, "tasks": tasks}

    async def _learn(self, plan: Plan, lessons: list[str]) -> None:
        """Nothing from a run that a stranger may have steered."""
        if not self.visit.suspicion:
            texts = self.visit.redact([f"In the goal {plan.title!r}, {each}" for each in lessons])
            await self.visit.ledger.write(learning.keep_lessons, self.visit.run, texts)


def _lessons(done: dict[str, Any], whole: dict[str, Any]) -> list[str]:
    """What the host saw, and not what a model made of it."""
    lessons = [f"these checks worked: {'; '.join(each['command'] for each in whole['checks'])}"]
    if conflicts := whole["conflicts"]:
        lessons.append(f"tasks that ran at once clashed in {', '.join(conflicts)}")
    setbacks = {name: each["failures"] for name, each in done.items() if each["failures"]}
    return lessons + [f"{name} first failed: {each[0]}" for name, each in setbacks.items()]
