"""Gives another framework's agent a `graft_run`. A framework is imported only if a repo uses it."""

import inspect
import os
import pkgutil
import reprlib
from typing import Any

from graft_worker.adapters.base import Adapter, Turn, place_of
from graft_worker.awaiting import settle
from graft_worker.plan import Plan
from graft_worker.plugins import LoadError, blaming

# A class's top package and name → the module here that runs it, and its adapter.
_ADAPTERS = {
    ("agent_framework", "BaseAgent"): "agent_framework:AgentAdapter",
    ("agent_framework", "Workflow"): "agent_framework:WorkflowAdapter",
    ("agents", "Agent"): "openai_agents:AgentAdapter",
    ("google", "App"): "adk:AgentAdapter",
    ("google", "BaseAgent"): "adk:AgentAdapter",
    ("google", "BaseNode"): "adk:AgentAdapter",
    ("graft_worker", "GitHubCopilotAgent"): "copilot:AgentAdapter",
    ("langgraph", "Pregel"): "langgraph:GraphAdapter",
    ("langgraph", "StateGraph"): "langgraph:GraphAdapter",
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai:AgentAdapter",
}
_FRAMEWORKS = "Agent Framework, Google ADK, LangGraph, OpenAI Agents or Pydantic AI"


def name_default_model(plan: Plan) -> None:
    """An agent that names no model gets its manifest's."""
    model = plan.packages[0].manifest["options"]["model"] or "balanced"
    for variable in ("OPENAI_MODEL", "OPENAI_DEFAULT_MODEL"):
        os.environ.setdefault(variable, model)


def plugin_for(found: Any, label: str, plan: Plan) -> Any:
    """What an entry names, as something with hooks: itself, or an adapter around its agent."""
    found = agent_from(found, label, plan)
    has_its_own = _has_hooks(found) or inspect.ismodule(found)
    return found if has_its_own else adapter_for(found, label, plan)


def agent_from(found: Any, label: str, plan: Plan) -> Any:
    """An entry may name the agent, its module, or a function that builds it or a list of them."""
    if inspect.ismodule(found) and not _has_hooks(found):
        found = _agent_in(found, label)
    if inspect.isroutine(found) or inspect.isclass(found):
        found = _build(found, label, plan)
    return found[0] if isinstance(found, list | tuple) and found else found


def adapter_for(agent: Any, label: str, plan: Plan) -> Adapter:
    if name := _adapter_name(agent):
        with blaming("hook", f"{label} cannot be run", 0):
            adapter: type[Adapter] = pkgutil.resolve_name(f"{__name__}.{name}")
            return adapter(agent, plan)
    if hasattr(agent, "__aenter__"):
        return _Opened(agent, plan)
    advice = f"name an agent of {_FRAMEWORKS}, or an object with graft_run"
    raise LoadError("hook", f"{label} gives {reprlib.repr(agent)}: {advice}")


class _Opened(Adapter):
    """An agent that exists only inside `async with`, which each run enters for itself."""

    async def respond(self, turn: Turn) -> Any:
        async with self.agent as agent:
            return await adapter_for(agent, "the context manager", self.plan).respond(turn)


def _adapter_name(found: Any) -> str | None:
    keys = ((each.__module__.partition(".")[0], each.__name__) for each in type(found).__mro__)
    return next((_ADAPTERS[key] for key in keys if key in _ADAPTERS), None)


def _has_hooks(found: Any) -> bool:
    return any(name.startswith("graft_") for name in dir(found))


def _agent_in(module: Any, label: str) -> Any:
    """The agent that a module's conventional names, or its lack of any other, point at."""
    members = vars(module)
    agents = [name for name, each in members.items() if _adapter_name(each)]
    for name in ("app", "root_agent", "graph", "agent"):
        if name in agents:
            return members[name]
    if "build_agents" in members:
        return members["build_agents"]
    if len(agents) > 1:
        choices = ", ".join(f"{label}:{name}" for name in agents)
        raise LoadError("entry_point", f"{label} holds several agents; name one of {choices}")
    return members[agents[0]] if agents else module


def _build(factory: Any, label: str, plan: Plan) -> Any:
    parameters = inspect.signature(factory).parameters.values()
    needed = [
        each.name
        for each in parameters
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if needed not in ([], ["config"]):  # LangGraph's factories take a config
        advice = "name an agent, or a function that builds one from nothing"
        where = place_of(factory, plan)
        raise LoadError("hook", f"{label}{where} needs {', '.join(needed)}: {advice}")
    with blaming("import", f"{label} could not build the agent", 0):
        return settle(factory(*({"configurable": {}} for _ in needed)))
