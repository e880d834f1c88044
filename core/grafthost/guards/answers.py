"""Checks that an answer is what its request asked for."""

from collections.abc import Iterator
from typing import Any

from grafthost.common.formats import parse_json, suggest
from grafthost.errors import GraftError
from grafthost.guards.base import Json

_CUT_SHORT = ("length", "content_filter")  # every client tells its caller of these


def wants_json(request: Json) -> bool:
    wanted = request.get("response_format")
    return isinstance(wanted, dict) and wanted.get("type") in ("json_object", "json_schema")


def faults(request: Json, choice: Json) -> Iterator[str]:
    message = choice["message"]
    offered = {each["function"]["name"]: each["function"] for each in request.get("tools", ())}
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"] or "", call["function"]["arguments"] or ""
        if name not in offered:
            advice = suggest(name[:64], offered) if offered else "no tools were offered"
            yield f"there is no tool {name[:64]!r}; {advice}"
        elif fault := _fault(arguments.strip() or "{}", offered[name].get("parameters"), True):
            yield f"the arguments of {name}: {fault}"
    extras = message.get("provider_specific_fields") or {}
    is_other = message.get("tool_calls") or message.get("refusal") or extras.get("refusal")
    if wants_json(request) and not is_other and choice["finish_reason"] not in _CUT_SHORT:
        described = request["response_format"].get("json_schema")
        schema = described.get("schema") if isinstance(described, dict) else None
        if fault := _fault(message.get("content") or "", schema, False):
            yield f"the answer: {fault}"


def _fault(text: str, schema: Any, must_be_object: bool) -> str | None:
    try:
        value = parse_json(text, "the text")
    except GraftError as error:
        return str(error)
    if must_be_object and not isinstance(value, dict):
        return "they must be a JSON object"
    # jsonschema is slow to import, and many hosts never need it.
    from grafthost.guards import schemas

    return schemas.misfit(value, schema) if schema else None
