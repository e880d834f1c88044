"""All that one step works with."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from grafthost.door.run_visit import RunVisit
from grafthost.evidence.copies import copy_of
from grafthost.flow import Flow
from grafthost.forges import Forges
from grafthost.goals.branches import Branches
from grafthost.goals.inspector import Inspector
from grafthost.goals.orders import Changes, Context, Stopped
from grafthost.goals.walk import Walk
from grafthost.goals.workers import Workers
from grafthost.graphs.steps import Step
from grafthost.health import Health
from grafthost.repair.judge import Court
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.workplaces import Confined
from grafthost.settings import Settings


@dataclass(frozen=True)
class Means:
    """The parts of the host that goals are built from."""

    settings: Settings
    flow: Flow
    health: Health
    court: Court
    launcher: Launcher
    forges: Forges
    room_for_tasks: asyncio.Semaphore


@dataclass
class Site:
    means: Means
    visit: RunVisit
    workplace: Confined
    context: Context
    changes: Changes
    given: Changes = field(init=False)  # as they were when the step began

    @classmethod
    async def open(
        cls, means: Means, visit: RunVisit, context: Context, changes: Changes | None = None
    ) -> "Site":
        workplace = Confined(means.launcher, await means.launcher.for_agents())
        return cls(means, visit, workplace, context, changes or Changes())

    def __post_init__(self) -> None:
        self.given = self.changes

    @property
    def name(self) -> str:
        return self.visit.run.step or ""

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.means.court.builder.git, self.visit, self.context.base)

    @cached_property
    def inspector(self) -> Inspector:
        return Inspector(self.means.court, self.workplace, self.branches, self.context)

    @asynccontextmanager
    async def workers_at(self, commit: str) -> AsyncIterator[Workers]:
        await self.branches.mirror(commit)
        pins = self.context.pins_at(commit)
        async with copy_of(self.means.court.builder, self.workplace, pins, pins[0]) as copy:
            yield Workers(self.visit, copy, self.means.settings.goals)

    async def expand(
        self,
        steps: Mapping[str, Step],
        scope: dict[str, Any] | None = None,
        conflicts: list[str] | None = None,
    ) -> Walk:
        """Take these steps as part of this one, whose changes then include theirs."""
        if self.name.count("/") >= (limit := self.means.settings.goals.depth):
            raise Stopped("too_deep", f"{self.name} may not expand: goals.depth is {limit}")
        context = self.context.model_copy(update={"conflicts": conflicts})
        walk = Walk(self.means.flow, self.visit, steps, context, self.changes, scope)
        made = await walk.finish()
        self.changes = made if made.heads else self.changes
        return walk
