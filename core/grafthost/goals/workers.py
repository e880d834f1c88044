"""Who changes a copy: the built-in loop, a registered agent, a coding agent or a shell."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grafthost.common.formats import suggest
from grafthost.door.run_visit import RunVisit
from grafthost.door.spending import route
from grafthost.door.visit import Held
from grafthost.errors import NotFound
from grafthost.evidence.copies import Copy
from grafthost.ledger.tables import Agent
from grafthost.prompts import Prompt
from grafthost.repos.builds import Build
from grafthost.repos.dependencies.needs import Need, Place
from grafthost.repos.environments import Order
from grafthost.repos.needs import marked_tools
from grafthost.runtime.boxes import Contents, Provisions
from grafthost.runtime.bytecode import compile_modules
from grafthost.runtime.forks import Outcome
from grafthost.runtime.provisions import provisions_for
from grafthost.runtime.sandboxes.base import Mount
from grafthost.settings.goals import GoalSettings, Worker


def named(settings: GoalSettings, name: str) -> Worker:
    if name not in (known := settings.all_workers):
        raise NotFound(f"goals.workers has no {name!r}; {suggest(name, known)}")
    return known[name]


@dataclass(frozen=True)
class Workers:
    visit: RunVisit
    copy: Copy
    settings: GoalSettings

    async def loop(self, prompt: Prompt) -> Outcome:
        job = {"job": "edit", "index": 0, "steps": self.settings.steps, **prompt._asdict()}
        return await self._do(await self.copy.contents(), job)

    async def agent(self, prompt: Prompt, agent: Agent, build: Build, check: str) -> Outcome:
        """In its own environment, beside which it finds the copy and the copy's."""
        workplace, theirs = self.copy.workplace, (await self.copy.contents()).environment
        assert theirs
        work, packages = Mount("work", self.copy.folder, True), Mount("work-env", theirs.folder)
        own = await self.copy.builder.environment(build, workplace)
        contents = Contents(build.checkouts, own, attached=[work, packages], preload=True)
        tree, (projects, *_) = Path(workplace.sandbox.locate(work)), theirs.importable.values()
        self.visit.marked_tools = marked_tools(build)
        job = {
            "job": "task",
            "id": self.visit.run.id,
            "text": "\n".join(prompt),
            "check": check,
            "workspace": str(tree / self.copy.origin.source.path),
            "programs": f"{workplace.sandbox.locate(packages)}/bin",
            "roots": [str(tree / root) for each in projects for root in each.roots],
        }
        return await self._do(contents.given(provisions_for(agent)), job)

    async def command_line(self, prompt: Prompt, worker: Worker) -> Outcome:
        workplace, contents = self.copy.workplace, await self.copy.contents()
        assert contents.environment
        nowhere = Place(self.copy.folder, self.copy.folder)
        needs = [Need.parse(each, nowhere) for each in worker.packages]
        order = Order(contents.environment.runtime, needs)
        own = await self.copy.builder.environments.provide(order)
        workplace.launcher.background.start(compile_modules(own))
        mount = Mount("tool", own.folder)
        values = {
            "python": f"{workplace.sandbox.locate(mount)}/bin/python",
            "model": route(self.visit, None)["model"],
            "task": "\n".join(prompt),
        }
        job = {"job": "program", "command": worker.command, "env": worker.env, "values": values}
        return await self._do(replace(contents, attached=[mount]), job)

    async def shell(
        self, command: str, env: dict[str, str], provisions: Provisions, seconds: float
    ) -> Outcome:
        contents = (await self.copy.contents()).given(provisions)
        return await self._do(contents, {"job": "shell", "command": command, "env": env}, seconds)

    async def _do(
        self, contents: Contents, job: dict[str, Any], seconds: float | None = None
    ) -> Outcome:
        visit, workplace = self.visit, self.copy.workplace
        callbacks = visit.on_hold, visit.on_output  # which the fork takes over
        async with workplace.launcher.fresh(workplace.sandbox, contents) as worker:
            outcome = await worker.do(job, seconds or self.settings.seconds, visit)
        visit.on_hold, visit.on_output = callbacks
        visit.log += outcome.log
        if not visit.is_open:
            raise Held("the run is waiting")
        return outcome
