"""Typed Python callables, offered to a model as tools."""

import functools
import inspect
import json
import traceback
import typing
from collections.abc import Callable, Sequence
from typing import Any

from graft_worker.awaiting import settle
from graft_worker.failures import DoorError

MAX_RESULT = 100_000


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        import pydantic  # only agents with tools pay for it

        self.function = function
        self.name: str = function.__name__
        hints = typing.get_type_hints(function, include_extras=True)
        self.parameters = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        # Aliased, so that a parameter may share its name with one of BaseModel's attributes.
        fields: dict[str, Any] = {
            f"field_{each.name}": (
                hints.get(each.name, Any),
                pydantic.Field(
                    ... if each.default is each.empty else each.default, alias=each.name
                ),
            )
            for each in self.parameters
        }
        self.arguments = pydantic.create_model(self.name, **fields)
        # The repo's pin wins, and it may be pydantic 1.
        json_schema = getattr(self.arguments, "model_json_schema", None) or self.arguments.schema
        self.schema = {
            "type": "function",
            "function": {
                "name": self.name,
                "description": inspect.getdoc(function) or "",
                "parameters": json_schema(),
            },
        }

    def call(self, arguments: str) -> Any:
        checked = self.arguments(**json.loads(arguments or "{}"))
        values = {each.name: getattr(checked, f"field_{each.name}") for each in self.parameters}
        positional = [values.pop(p.name) for p in self.parameters if p.kind is p.POSITIONAL_ONLY]
        return settle(self.function(*positional, **values))


# The warm parent fills this cache, so that no run builds a schema.
tool_for = functools.cache(Tool)


class Toolbox:
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self.tools = {tool.name: tool for tool in map(tool_for, functions)}
        self.schemas = [tool.schema for tool in self.tools.values()]

    def call(self, name: str, arguments: str) -> str:
        """The tool's result as text. Its errors go to the model too, which can often mend them."""
        if name not in self.tools:
            return f"Error: there is no tool {name!r}. The tools are: {', '.join(self.tools)}."
        try:
            text = _as_text(self.tools[name].call(arguments))
        except DoorError:
            raise
        except Exception as error:  # noqa: BLE001 - tools are repo code
            traceback.print_exc()
            text = f"Error: {type(error).__name__}: {error}"
        if len(text) > MAX_RESULT:
            return f"{text[:MAX_RESULT]}\n[cut: {len(text) - MAX_RESULT} more characters]"
        return text


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
