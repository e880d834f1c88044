"""Starts goals, and is the program of each run that has no code: a goal, a workflow or a step."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from grafthost.approvals import holds
from grafthost.budgets.shortfalls import OverBudget
from grafthost.door.models import Models
from grafthost.door.run_visit import RunVisit
from grafthost.errors import GraftError, Refused
from grafthost.goals import planning, progress, steps, workers
from grafthost.goals.orders import Context, Order
from grafthost.goals.pursuit import Pursuit
from grafthost.goals.shapes import SOURCE, Goal
from grafthost.goals.site import Means, Site
from grafthost.goals.walk import Walk
from grafthost.graphs import references
from grafthost.ledger import agents, audit
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Run
from grafthost.repos.builds import Build
from grafthost.repos.sources import Source
from grafthost.runtime.forks import Fault, Outcome
from grafthost.triggers.events import Event


@dataclass(frozen=True)
class Conductor:
    means: Means
    ledger: Ledger
    models: Models
    guest: Callable[[Source], Awaitable[Agent]]

    async def start(
        self, source: Source, goal: Goal, identity: str | None = None, suspicion: str | None = None
    ) -> Run:
        """What would surely stop the goal is refused now, before anything is spent."""
        settings = self.means.settings.goals
        if goal.tasks is not None and (faults := "; ".join(planning.faults(goal.tasks))):
            raise GraftError(f"these tasks cannot run: {faults}")
        self.models.choose(goal.model or settings.planner)
        if goal.worker and goal.worker not in settings.all_workers:
            await self.ledger.look_up(agents.named, goal.worker, source.team)
        await self.means.court.builder.git.resolve(source)
        # One for all of a repo's branches, so that they share its lessons.
        agent = await self.guest(source.model_copy(update={"ref": None, "entry": None}))
        payload = goal.model_dump(exclude={"text"})
        payload |= {"dollars": goal.dollars or settings.dollars, "ref": source.ref}
        return await self.means.flow.submit(
            agent,
            Event(source=SOURCE, type=SOURCE, text=goal.text, payload=payload),
            identity,
            suspicion=suspicion,
            note=lambda session, run: audit.record(
                session, "goal.start", run.id, team=run.team, url=source.url
            ),
        )

    async def conduct(self, visit: RunVisit, build: Build | None) -> Outcome:
        """Where a fork would be killed to wait for a person, this is cancelled."""
        program = asyncio.create_task(self._program(visit, build))
        visit.on_hold = program.cancel
        try:
            await asyncio.wait([program])
        finally:
            program.cancel()
            await asyncio.wait([program])
        if program.cancelled():
            return Outcome(error=Fault(kind="waiting", message="it is waiting"), log=visit.log)
        try:
            return Outcome(output=program.result(), log=visit.log)
        except GraftError as error:
            visit.trouble = None if visit.run.graph else error  # which may earn it another try
            if await self._is_for_want_of_money(visit.run, error):
                visit.trouble, error.kind = None, "over_budget"
            return Outcome(error=Fault(kind=error.kind, message=str(error)), log=visit.log)

    async def _program(self, visit: RunVisit, build: Build | None) -> Any:
        run, means = visit.run, self.means
        if build:
            return await self._workflow(visit, build)
        if not run.step:
            given = {**run.event["payload"], "text": run.event["text"]}
            ref = given.pop("ref")
            return await Pursuit(means, visit, Goal.model_validate(given), ref).finish()
        if run.attempt > 1:  # it has waited, and its graph's run may have stopped to wait too
            await means.flow.start(await self.ledger.write(holds.wake, run.parent_id))
        order = Order.model_validate(run.event["payload"])
        site = await Site.open(means, visit, order.context, order.changes)
        return (await steps.take(site, order)).model_dump(mode="json")

    async def _workflow(self, visit: RunVisit, build: Build) -> Any:
        run, means, workflow = visit.run, self.means, build.workflow
        assert workflow
        purpose = build.checkouts[0].manifest.project.description or f"The workflow {run.agent}"
        checks = [each for step in workflow.steps.values() for each in step.commands]
        context = Context(
            pins=build.pins, purpose=purpose, checks=checks, model=build.options.model
        )
        scope = {"event": {"id": run.id, **run.event}}
        if not run.graph:  # better now than after half of the steps
            for reference in workflow.required_of_an_event:
                references.look_up(reference, scope)
            for name in workflow.named("agent"):
                await means.flow.callee(run, name)
            for name in workflow.named("worker"):
                workers.named(means.settings.goals, name)
        walk = Walk(means.flow, visit, workflow.ordered, context, scope=scope)
        await walk.finish()
        return walk.output_of(workflow)

    async def _is_for_want_of_money(self, run: Run, error: GraftError) -> bool:
        return isinstance(error, OverBudget) or (
            error.kind == Refused.kind and await self.ledger.read(progress.was_refused_money, run)
        )
