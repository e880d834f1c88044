"""Where the text is in a request, an answer or anything else made of JSON."""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import pydantic_core

from grafthost.guards.base import Json

STRANGERS = ("user", "tool")  # the roles in which their words reach a model
_GRAMMAR = frozenset({"role", "type"})
_VERBATIM = frozenset({
    "id", "tool_call_id", "model", "data", "file_data", "thinking", "signature",
    "thought_signature", "thought_signatures",
})  # fmt: skip
_WORD = re.compile(r"[a-z_]{1,24}")  # as the names of an API's own fields are
_MEDIA = re.compile(r"data:(?:image|audio|video|application)/[\w.+-]+;base64,[A-Za-z0-9+/=]*")
_OWN_TOOLS = ("load_skill", "read_skill_file", "find_skills")  # they read the repo's instructions


def rewrite(value: Any, change: Callable[[str, str], str], field: str = "") -> Any:
    """A copy in which `change` has been given each text and key, with the name of its field."""
    if isinstance(value, str):
        return value if field in _GRAMMAR else change(value, field)
    if isinstance(value, dict):
        return {
            name if _WORD.fullmatch(name) else change(name, ""): rewrite(each, change, name)
            for name, each in value.items()
        }
    return [rewrite(each, change, field) for each in value] if isinstance(value, list) else value


def is_verbatim(text: str, field: str) -> bool:
    """Ids, media, and thinking that the provider has signed must reach it as they are."""
    return field in _VERBATIM or (field == "url" and text.startswith("data:"))


def joined(value: Any) -> str:
    """All the text in a value, names of fields included."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return ".\n".join(map(joined, value))
    return value if isinstance(value, str) and not _MEDIA.fullmatch(value) else ""


def from_strangers(messages: list[Json], roles: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """The place and text of each message in these roles, but for the repo's own skills."""
    own_calls: set[str] = set()
    for place, message in enumerate(messages):
        role = message["role"]
        if role == "assistant":
            own_calls = set(_own_calls(message))
        elif role in roles and not (role == "tool" and message.get("tool_call_id") in own_calls):
            yield place, joined(message.get("content"))


def digests(request: Json) -> list[Json]:
    """The parts of a prompt in the order that a model reads them, to show what changed."""
    fields = ("tools", "response_format", "input")
    parts: list[tuple[str, Any]] = [(name, request[name]) for name in fields if name in request]
    parts += [(message["role"], message) for message in request.get("messages", ())]
    return [{"part": name, "digest": _digest(part)} for name, part in parts]


def _digest(part: Any) -> str:
    return hashlib.sha256(pydantic_core.to_json(part)).hexdigest()[:16]


def _own_calls(message: Json) -> Iterator[str]:
    for call in message.get("tool_calls", ()):
        match call:
            case {"id": str(id), "function": {"name": name}} if name in _OWN_TOOLS:
                yield id
