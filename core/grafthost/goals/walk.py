"""Takes a graph's steps, each as a run of its own, as soon as those that it needs have ended."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from grafthost.door.run_visit import RunVisit
from grafthost.errors import Unavailable
from grafthost.flow import Flow
from grafthost.goals import progress
from grafthost.goals.orders import SOURCE, Changes, Context, Order, Result, Stopped
from grafthost.graphs import references
from grafthost.graphs.graph import Workflow
from grafthost.graphs.references import MissingInput
from grafthost.graphs.steps import Step
from grafthost.ledger import runs
from grafthost.ledger.database import get
from grafthost.ledger.tables import Call, Run
from grafthost.triggers.events import Event

AT_ONCE = 8
LOOK_SECONDS = 0.2


@dataclass
class Walk:
    """A replay walks it again, and finds the steps that have ended in the journal."""

    flow: Flow
    visit: RunVisit
    steps: Mapping[str, Step]
    context: Context
    changes: Changes = field(default_factory=Changes)
    # What references read beside the steps' outputs. Without it, all text is taken as it stands.
    scope: dict[str, Any] | None = None
    outputs: dict[str, Any] = field(default_factory=dict)  # but for those that were skipped
    _takings: dict[str, asyncio.Task[Result | None]] = field(default_factory=dict)
    _room: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, AT_ONCE))
    _begun: int = 0
    _held: int = 0

    @property
    def last_steps(self) -> list[str]:
        needed = {name for step in self.steps.values() for name in step.needs}
        return [name for name in self.steps if name not in needed]

    async def finish(self) -> Changes:
        """The first step to fail ends it. Its run's ending then aborts the others."""
        visit, follow = self.visit, self.visit.follow
        await self._show({name: progress.outline(name, step) for name, step in self.steps.items()})
        self._takings = {name: asyncio.create_task(self._take(name)) for name in self.steps}
        visit.follow = partial(self._follow, follow)
        try:
            await asyncio.gather(*self._takings.values())
        finally:
            visit.follow = follow
            for each in self._takings.values():
                each.cancel()
            await asyncio.gather(*self._takings.values(), return_exceptions=True)
        results = {name: found for name, each in self._takings.items() if (found := each.result())}
        built_on = {needed for name in results for needed in self.steps[name].needs}
        return Changes.joined(
            each.changes for name, each in results.items() if name not in built_on
        )

    def output_of(self, workflow: Workflow) -> Any:
        """By default that of its last step, or of each by name. A skipped step's is null."""
        if workflow.output is None:
            last = {name: self.outputs.get(name) for name in self.last_steps}
            return last if len(last) > 1 else last.popitem()[1]
        inputs = dict.fromkeys(references.found_in(workflow.output))
        for reference in inputs:
            root, name, *_ = reference.split(".")
            if root != "steps" or name in self.outputs:
                inputs[reference] = self._look_up(reference)
        return references.fill(workflow.output, inputs)

    async def _take(self, name: str) -> Result | None:
        """None for a step that is skipped, as are all that need it."""
        step = self.steps[name]
        before = [await asyncio.shield(self._takings[each]) for each in step.needs]
        if not (all(before) and self._is_wanted(step)):
            await self._show({name: progress.outline(name, step, is_skipped=True)})
            return None
        changes = Changes.joined(each.changes for each in before if each)
        order = Order(
            step=step,
            inputs=self._inputs(name),
            context=self.context,
            changes=changes if before else self.changes,
        )
        self._begun += 1
        try:
            async with self._room:
                call = await self.visit.ask(SOURCE, {"name": name}, partial(self._begin, order))
        except Unavailable as error:
            kind = await self.visit.ledger.read(progress.why_failed, self.visit.run.id)
            raise Stopped(kind if kind in Stopped.KINDS else SOURCE, str(error)) from None
        finally:
            self._begun -= 1
        result = Result.model_validate(call.response)
        self.outputs[name] = result.output
        return result

    def _is_wanted(self, step: Step) -> bool:
        with suppress(MissingInput):
            return all(map(self._look_up, references.found_in(step.when)))
        return False

    def _inputs(self, name: str) -> dict[str, Any]:
        wanted = [] if self.scope is None else self.steps[name].inputs
        try:
            return {each: self._look_up(each) for each in wanted if each.split(".")[0] != "item"}
        except MissingInput as error:
            raise MissingInput(f"{name} cannot begin, as {error}") from None

    def _look_up(self, reference: str) -> Any:
        return references.look_up(reference, {**(self.scope or {}), "steps": self.outputs})

    async def _begin(self, order: Order, call: Call) -> None:
        visit, run, name = self.visit, self.visit.run, call.request["name"]
        event = Event(
            source=SOURCE,
            type=order.step.kind,
            text=order.step.title or name,
            payload=order.model_dump(mode="json"),
        )
        call.route = {"summary": f"the step {name}"}
        await visit.hand_on(
            call,
            lambda note: self.flow.submit(
                visit.agent,
                event,
                f"{run.id} {name}",
                note=note,
                step=f"{run.step}/{name}" if run.step else name,
                model=run.model,
                depth=run.depth,
                **runs.descent_from(run),
            ),
        )

    async def _follow(self, wait: Callable[[str], Awaitable[Run]], id: str) -> Run:
        """A step that waits for a person holds this run only once every other step does too."""
        while (run := await wait(id)).status in runs.UNENDED:
            self._held += 1
            self._room.release()
            while run.status in runs.HELD:
                await asyncio.sleep(LOOK_SECONDS)
                if self._held == self._begun:
                    return run
                run = await self.visit.ledger.look_up(get, Run, id)
            self._held -= 1
            await self._room.acquire()
        return run

    async def _show(self, outlines: dict[str, dict[str, Any]]) -> None:
        await self.visit.ledger.write(progress.show, self.visit.run, outlines)
