"""Stands in for the GitHub Copilot SDK, whose agents are instructions and tools.

The real one drives a Copilot process with its own account, and no one release of it has all the
names that CommandCenter's agents import. Here the tool loop runs them.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from graft_worker import loop
from graft_worker.adapters.base import DECLINED, Adapter, Turn
from graft_worker.tools import Tool, tool_for


class GitHubCopilotAgent:
    def __init__(
        self,
        instructions: str | None = None,
        *,
        tools: Any = None,
        default_options: dict[str, Any] | None = None,
        **described: Any,
    ) -> None:
        self.name, self.description = described.get("name"), described.get("description")
        self.default_options = dict(default_options or {})
        system_message = self.default_options.get("system_message") or {}
        self.instructions = instructions or system_message.get("content", "")
        self.tools = list(tools or ()) if not callable(tools) else [tools]

    def __class_getitem__(cls, _: Any) -> type:
        return cls


class PermissionHandler:
    """Decides nothing: the sandbox and the operator's grants do."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @staticmethod
    def approve_all(*_: Any, **__: Any) -> None:
        pass


def stand_in() -> None:
    agent = {"GitHubCopilotAgent": GitHubCopilotAgent, "GitHubCopilotOptions": dict}
    handler = {"PermissionHandler": PermissionHandler}
    modules: dict[str, dict[str, Any]] = {
        "agent_framework_github_copilot": agent,
        "agent_framework.github": agent,
        **dict.fromkeys(("copilot", "copilot.session", "copilot.types"), handler),
    }
    for name, members in modules.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members)


class AgentAdapter(Adapter):
    def prepare(self) -> None:
        self.tools = [(_describe(tool), tool) for tool in self.agent.tools]
        if servers := self.agent.default_options.get("mcp_servers"):
            names = ", ".join(servers)
            self.notes.append(f"move the MCP servers {names} from the code to config.json")

    def answer(self, turn: Turn) -> Any:
        own = [
            _after_approval(tool, turn) if _needs_approval(given) else tool
            for tool, given in self.tools
        ]
        settings = self.agent.default_options
        model = self.options["model"] or settings.get("model") or "balanced"
        return loop.answer(
            self.agent.instructions,
            turn.as_event(),
            turn.host,
            [*own, *turn.tools([tool.name for tool in own])],
            model=model,
            steps=self.options["model_calls"] or settings.get("max_turns") or loop.DEFAULT_STEPS,
            tool_calls=self.options["tool_calls"],
        )


def _describe(tool: Any) -> Tool:
    """A function, bare or inside one of Agent Framework's tools."""
    if not hasattr(tool, "approval_mode"):
        return tool_for(tool)
    inner = tool_for(tool.func)
    return Tool(tool.name, tool.description or inner.description, inner.parameters, inner.call)


def _needs_approval(tool: Callable[..., Any]) -> bool:
    return getattr(tool, "approval_mode", None) == "always_require"


def _after_approval(tool: Tool, turn: Turn) -> Tool:
    def call(arguments: dict[str, Any]) -> Any:
        return tool.call(arguments) if turn.approves_call(tool.name, arguments) else DECLINED

    return Tool(tool.name, tool.description, tool.parameters, call)
