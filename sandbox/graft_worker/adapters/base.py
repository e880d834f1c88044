"""What every adapter does alike."""

import dataclasses
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pluggy

from graft_worker.awaiting import settle
from graft_worker.failures import Failure, OutOfSteps
from graft_worker.host import Event, Host
from graft_worker.plan import Plan
from graft_worker.tools import Tool, tool_for

hookimpl = pluggy.HookimplMarker("grafthost")
# The key of an input that takes the prompt, in every framework.
MESSAGES = "messages"
DECLINED = "A person declined this call."


class Adapter:
    """Is made once, in the warm parent. A run has a fork of its own, so may change the agent."""

    def __init__(self, agent: Any, plan: Plan) -> None:
        self.agent = agent
        self.plan = plan
        self.options: dict[str, Any] = plan.packages[0].manifest["options"]
        self.notes: list[str] = []
        self.objections: list[str] = []  # it can run, but `graft check` should not pass it
        self.prepare()

    def prepare(self) -> None:
        """Refuse an agent that could never run, and do now what no run should pay for."""

    async def respond(self, turn: "Turn") -> Any:
        raise NotImplementedError

    def answer(self, turn: "Turn") -> Any:
        return settle(self.respond(turn))

    @hookimpl
    def graft_run(self, event: Event, host: Host) -> Any:
        return self.answer(Turn(event, host, self.options, type(self).__module__))


class Turn:
    """One event, in the terms that frameworks share."""

    def __init__(self, event: Event, host: Host, options: dict[str, Any], adapter: str) -> None:
        self.event = event
        self.host = host
        self.mapped = {key: _follow(event, path) for key, path in options["input"].items()}
        prompt = self.mapped.pop(MESSAGES, event.as_prompt())
        self.prompt = prompt if isinstance(prompt, str) else json.dumps(prompt, ensure_ascii=False)
        self._framework = adapter.rpartition(".")[2]
        self._tool_call_limit = options["tool_calls"]
        self._tool_calls = 0

    def as_event(self) -> Event:
        """The event, with the prompt as its text."""
        return dataclasses.replace(self.event, text=self.prompt)

    def tools(self, taken: Any = ()) -> list[Tool]:
        """The tools of skills and MCP servers. The agent's own keep their names."""
        return [tool for tool in map(tool_for, self.host.tools) if tool.name not in taken]

    def emit(self, text: str | None) -> None:
        if text:
            self.host.emit(text)

    def history(self) -> Any:
        """What `remember` last kept in this thread, unless another framework kept it."""
        saved = self.host.memory.load_thread()
        return saved.get(self._framework) if isinstance(saved, dict) else None

    def remember(self, history: Any) -> None:
        self.host.memory.save_thread({self._framework: history})

    def count_tool_call(self) -> None:
        self._tool_calls += 1
        if self._tool_call_limit and self._tool_calls > self._tool_call_limit:
            raise OutOfSteps(f"the agent's budget of {self._tool_call_limit} tool calls is spent")

    def approves_call(self, tool: str, arguments: Any) -> bool:
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = json.loads(arguments)
        return self.host.approve(f"Call {tool}", {"tool": tool, "arguments": plain(arguments)})

    def ask(self, request: Any) -> str:
        """A person's answer to a framework's request, which may be any value."""
        if not isinstance(request, str):
            request = json.dumps(plain(request), ensure_ascii=False, indent=2)
        return self.host.question(request or "The agent has paused. What should it be told?")

    def ask_for_json(self, request: Any) -> Any:
        """As `ask`, but `true`, `false`, an object or a list is read as JSON."""
        answer = self.ask(request)
        with suppress(ValueError):
            if isinstance(value := json.loads(answer), bool | dict | list):
                return value
        return answer


async def reply(tool: Tool, arguments: Any) -> str:
    import asyncio

    return await asyncio.to_thread(tool.reply, arguments)


def plain(value: Any) -> Any:
    """A typed result as JSON."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null", fallback=str)


def place_of(thing: Any, plan: Plan) -> str:
    """Where the repo defines a class or function, as " (at FILE:LINE)", if it does."""
    with suppress(OSError, TypeError):
        file = inspect.getfile(thing)
        if any(Path(file).is_relative_to(package.root) for package in plan.packages):
            return f" (at {plan.shorten(file)}:{inspect.getsourcelines(thing)[1]})"
    return ""


def _follow(event: Event, path: str) -> Any:
    field, *steps = path.split(".")
    value = getattr(event, field)
    for step in steps:
        try:
            value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            raise Failure(f"[tool.graft] input names {path}, which this event lacks") from None
    return value
