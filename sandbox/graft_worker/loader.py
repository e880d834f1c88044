"""Loads an agent and its skills."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pluggy

from graft_worker import adapters, authoring, loop, skills
from graft_worker.adapters.base import Adapter
from graft_worker.awaiting import settle
from graft_worker.entries import import_entry
from graft_worker.host import Event, Host
from graft_worker.plan import Plan
from graft_worker.plugins import (
    AGENTS,
    LoadError,
    Plugins,
    blaming,
    entry_points,
    import_entry_point,
    is_commandcenter,
)
from graft_worker.tools import asking

_FOR_A_SKILL = "Use your tools."  # the least of agents that could use one, for its tests and evals


@dataclass(frozen=True)
class Agent:
    graft_run: pluggy.HookCaller
    plugins: Plugins
    skills: skills.Skills
    instructions: str | None

    @property
    def notes(self) -> list[str]:
        convention = self.plugins.plan.packages[0].manifest.get("convention") or {}
        adapted = [note for adapter in self._adapters for note in adapter.notes]
        return [*self.objections, *convention.get("notes", ()), *adapted, *self.skills.notes]

    @property
    def objections(self) -> list[str]:
        """Why `graft check` should not pass the agent, though some events could run it."""
        return [objection for adapter in self._adapters for objection in adapter.objections]

    @property
    def _adapters(self) -> list[Adapter]:
        runners = (runner.plugin for runner in self.graft_run.get_hookimpls())
        return [runner for runner in runners if isinstance(runner, Adapter)]

    def tools_for(self, host: Host) -> list[Callable[..., Any]]:
        options = self.plugins.plan.packages[0].manifest["options"]
        asks = [asking(host.question)] if options["may_ask"] else []
        remembers = host.memory.as_tools(options["memory"] == "shared") if options["memory"] else []
        return [*asks, *remembers, *self.plugins.tools.values(), *self.skills.tools_for(host)]

    def run(self, event: Event, host: Host) -> Any:
        with self.skills.in_use():
            if self.instructions is None:
                return settle(self.graft_run(event=event, host=host))
            instructions = self.instructions + self.skills.prompt
            budget = self.plugins.plan.packages[0].manifest["options"]["tool_calls"]
            return loop.answer(instructions, event, host, host.tools, tool_calls=budget)


def load(plan: Plan) -> Agent:
    authoring.stand_in_for_grafthost()
    adapters.name_default_model(plan)
    plugins = Plugins(plan)
    # Skills first, so that a broken one is blamed before an agent that imports it.
    loaded_skills = skills.Skills(plugins)
    skill_plugins = list(plugins.manager.get_plugins())  # a skill may be an agent too
    has_agent = not plan.packages[0].is_skill
    if has_agent:
        _add_agent(plugins)
    graft_run = plugins.manager.subset_hook_caller("graft_run", skill_plugins)
    runners = graft_run.get_hookimpls()
    if len(runners) > 1:
        names = " and ".join(runner.plugin_name for runner in runners)
        raise LoadError("hook", f"graft_run is implemented twice, by {names}; keep one")
    instructions = None
    if not (runners or plan.packages[0].manifest.get("workflow")):
        instructions = _instructions(plan) if has_agent else _FOR_A_SKILL
    return Agent(graft_run, plugins, loaded_skills, instructions)


def _add_agent(plugins: Plugins) -> None:
    plan, package = plugins.plan, plugins.plan.packages[0]
    if entry := package.manifest.get("entry"):
        if is_commandcenter(plan):
            from graft_worker.adapters.commandcenter import RepoAdapter

            plugins.add(RepoAdapter(plan), entry, 0)
        else:
            plugins.add(adapters.plugin_for(import_entry(package), entry, plan), entry, 0)
        return
    for entry_point in entry_points(plan, 0):
        found = import_entry_point(entry_point, 0)
        plugins.add(adapters.plugin_for(found, entry_point.value, plan), entry_point.value, 0)


def _instructions(plan: Plan) -> str:
    file = plan.packages[0].root / "instructions.md"
    if not file.is_file():
        raise LoadError(
            "hook" if entry_points(plan, 0) else "entry_point",
            f'nothing to run: name a module with graft_run under [project.entry-points."{AGENTS}"] '
            "in pyproject.toml, or add an instructions.md, or name an agent with --entry",
        )
    with blaming("manifest", "instructions.md must be saved as UTF-8", 0):
        instructions = file.read_text(encoding="utf-8-sig")
    if not instructions.strip():
        raise LoadError("manifest", "instructions.md is empty; write what the agent should do")
    return instructions
