"""What happened in a run, as a test or a host observed it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class ToolCall:
    tool: str
    arguments: Json
    result: str | None = None  # as the model was shown it


@dataclass
class Run:
    status: str = "waiting"
    output: Any = None
    requests: list[Json] = field(default_factory=list)  # to the model
    tool_calls: list[ToolCall] = field(default_factory=list)
    asked: list[Json] = field(default_factory=list)  # of a person
    sent: list[Json] = field(default_factory=list)  # by `host.http`
    remembered: list[str] = field(default_factory=list)
    emitted: str = ""
    _by_id: dict[str, ToolCall] = field(default_factory=dict, repr=False)

    def note_request(self, request: Json) -> None:
        """It may tell the model what came of its tool calls."""
        self.requests.append(request)
        for message in request["messages"]:
            if call := self._by_id.get(message.get("tool_call_id")):
                call.result = _words(message.get("content") or "")

    def note_reply(self, message: Json) -> None:
        for each in message.get("tool_calls") or ():
            call = ToolCall(each["function"]["name"], _arguments(each["function"]["arguments"]))
            self._by_id[each["id"]] = call
            self.tool_calls.append(call)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _words(content: str | Iterable[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content)


def _arguments(written: str) -> Json:
    """A model may write anything."""
    try:
        arguments = json.loads(written)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}
