"""Loads an agent and its skills."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pluggy

from graft_worker import loop, skills
from graft_worker.awaiting import settle
from graft_worker.host import Event, Host
from graft_worker.plan import Plan
from graft_worker.plugins import (
    AGENTS,
    LoadError,
    Plugins,
    blaming,
    entry_points,
    import_entry_point,
)


@dataclass(frozen=True)
class Agent:
    graft_run: pluggy.HookCaller
    plugins: Plugins
    skills: skills.Skills
    instructions: str | None

    @property
    def notes(self) -> list[str]:
        return self.skills.notes

    def tools_for(self, host: Host) -> list[Callable[..., Any]]:
        return [*self.plugins.tools.values(), *self.skills.tools_for(host)]

    def run(self, event: Event, host: Host) -> Any:
        with self.skills.in_use():
            if self.instructions is None:
                return settle(self.graft_run(event=event, host=host))
            return loop.answer(self.instructions + self.skills.prompt, event, host, host.tools)


def load(plan: Plan) -> Agent:
    plugins = Plugins(plan)
    # Skills first, so that a broken one is blamed before an agent that imports it.
    loaded_skills = skills.load(plugins)
    skill_plugins = list(plugins.manager.get_plugins())  # a skill may be an agent too
    has_agent = not plan.packages[0].is_skill
    for entry_point in entry_points(plan, 0) if has_agent else ():
        plugins.add(import_entry_point(entry_point, 0), entry_point, 0)
    graft_run = plugins.manager.subset_hook_caller("graft_run", skill_plugins)
    runners = graft_run.get_hookimpls()
    if len(runners) > 1:
        names = " and ".join(runner.plugin_name for runner in runners)
        raise LoadError("hook", f"graft_run is implemented twice, by {names}; keep one")
    instructions = _instructions(plan) if has_agent and not runners else None
    return Agent(graft_run, plugins, loaded_skills, instructions)


def _instructions(plan: Plan) -> str:
    file = plan.packages[0].root / "instructions.md"
    if not file.is_file():
        raise LoadError(
            "hook" if entry_points(plan, 0) else "entry_point",
            f'nothing to run: name a module with graft_run under [project.entry-points."{AGENTS}"] '
            "in pyproject.toml, or add an instructions.md",
        )
    with blaming("manifest", "instructions.md must be saved as UTF-8", 0):
        return file.read_text(encoding="utf-8-sig")
