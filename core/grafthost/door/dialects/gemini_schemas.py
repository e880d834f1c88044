"""Gemini's schemas, which are a dialect of OpenAPI's, as JSON Schema."""

import json
from typing import Any

from pydantic.alias_generators import to_camel

from grafthost.common.formats import parse_json
from grafthost.door.models import Json
from grafthost.errors import GraftError

_RENAMED = {"defs": "$defs", "ref": "$ref"}
_GEMINIS_OWN = ("example", "nullable", "propertyOrdering")
_FIELD = "value"


def json_schema(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    keywords = {_RENAMED.get(name) or _camel(name): value for name, value in given.items()}
    schema = {
        name: _keyword(name, value)
        for name, value in keywords.items()
        if name not in _GEMINIS_OWN and value is not None and value != "TYPE_UNSPECIFIED"
    }
    return {"anyOf": [schema, {"type": "null"}]} if keywords.get("nullable") else schema


def needs_wrapping(schema: Json) -> bool:
    """Gemini can answer with a list or one word; other providers only with an object."""
    return schema.get("type") != "object"


def wrap(schema: Json) -> Json:
    inner = {name: value for name, value in schema.items() if name != "$defs"}
    outer = {"type": "object", "properties": {_FIELD: inner}, "required": [_FIELD]}
    return outer | ({"$defs": schema["$defs"]} if "$defs" in schema else {})


def unwrap(text: str, *, bare: bool) -> str:
    """An answer that is not in the wrapper is left for the client to judge."""
    try:
        value = parse_json(text, "the answer")[_FIELD]
    except (GraftError, KeyError, TypeError):
        return text
    return str(value) if bare else json.dumps(value, ensure_ascii=False)


def _camel(name: str) -> str:
    return to_camel(name) if "_" in name else name


def _keyword(name: str, value: Any) -> Any:
    match name, value:
        case "type", str():
            return value.lower()
        case "$ref", str():
            return value.replace("#/defs/", "#/$defs/")
        case "properties" | "$defs", dict():
            return {key: json_schema(each) for key, each in value.items()}
        case "anyOf", list():
            return [json_schema(each) for each in value]
        case "items" | "additionalProperties", _:
            return json_schema(value)
        case _, str() if name.startswith(("min", "max")) and value.isdecimal() and len(value) < 20:
            return int(value)  # 64-bit integers travel as strings
    return value
