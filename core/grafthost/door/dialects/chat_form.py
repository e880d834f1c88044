"""Builds the pieces of a chat request, for the dialects that are translated into one."""

from typing import Any

from pydantic import BeforeValidator

from grafthost.door.models import Json

INLINE_ONLY = "media must be inline, and not a URL or the id of a file at the provider"
FUNCTIONS_ONLY = "only function tools pass, and none that the provider runs"


class Transcript:
    """Chat messages. What the model said and called in one turn becomes one message."""

    def __init__(self) -> None:
        self._messages: list[Json] = []

    def say(self, role: str, parts: list[Json]) -> None:
        if parts and role == "assistant":
            self._models_turn()["content"] += parts
        elif parts:
            self._messages.append({"role": role, "content": parts})

    def call(self, id: str, name: str, arguments: str) -> None:
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._models_turn().setdefault("tool_calls", []).append(call)

    def result(self, id: str, parts: list[Json]) -> None:
        self._messages.append({"role": "tool", "tool_call_id": id, "content": parts or [text("")]})

    def messages(self) -> list[Json]:
        return [message | {"content": _simplest(message)} for message in self._messages]

    def _models_turn(self) -> Json:
        if not self._messages or self._messages[-1]["role"] != "assistant":
            self._messages.append({"role": "assistant", "content": []})
        return self._messages[-1]


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def media(kind: str, base64: str, name: str | None = None) -> Json:
    url = f"data:{kind};base64,{base64}"
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    if kind.startswith("audio/"):
        format = kind.removeprefix("audio/").replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": base64, "format": format}}
    return {"type": "file", "file": present(file_data=url, filename=name)}


def function(name: str, description: str | None, schema: Json | None, **more: Any) -> Json:
    parameters = schema or {"type": "object", "properties": {}}
    declared = present(name=name, description=description, parameters=parameters, **more)
    return {"type": "function", "function": declared}


def must_call(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def json_format(schema: Json, name: str = "response", **more: Any) -> Json:
    return {"type": "json_schema", "json_schema": present(name=name, schema=schema, **more)}


def effort_for(thinking_tokens: int) -> str:
    return "low" if thinking_tokens < 4096 else "medium" if thinking_tokens < 16384 else "high"


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def refused(reason: str) -> BeforeValidator:
    """For a field that the door knows and never passes."""

    def check(value: Any) -> None:
        if value:
            raise ValueError(reason)

    return BeforeValidator(check)


def only(allowed: str, reason: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if value not in (allowed, None):
            raise ValueError(f"{reason}, such as {value!r}")
        return value

    return BeforeValidator(check)


def string_as(kind: str, field: str = "text") -> BeforeValidator:
    """For a list that may be written as the text of its only member."""
    return BeforeValidator(
        lambda given: [{"type": kind, field: given}] if isinstance(given, str) else given
    )


def _simplest(message: Json) -> list[Json] | str | None:
    """Plain text where that is all there is: many servers take nothing else."""
    parts: list[Json] = message["content"]
    if any(part.keys() != {"type", "text"} for part in parts):
        return parts
    gap = "" if message["role"] == "assistant" else "\n\n"  # a stream's pieces come back as parts
    return gap.join(part["text"] for part in parts) if parts else None
