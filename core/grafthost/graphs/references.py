"""`{{event.text}}`, `{{steps.NAME.field}}` and `{{item}}` in a step's text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from grafthost.common.text import as_text
from grafthost.errors import GraftError

_REFERENCE = re.compile(r"\{\{\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")


class MissingInput(GraftError):
    kind = "missing_input"


def found_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _REFERENCE.findall(value)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from found_in(each)


def is_whole(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


def look_up(reference: str, scope: Mapping[str, Any]) -> Any:
    value: Any = scope
    for key in reference.split("."):
        if isinstance(value, list):
            value = {str(number): each for number, each in enumerate(value)}
        if not (isinstance(value, Mapping) and key in value):
            raise MissingInput(f"there is no {reference}: it lacks {key!r}")
        value = value[key]
    return value


def fill(value: Any, inputs: Mapping[str, Any]) -> Any:
    """A reference that stands alone keeps its type. What is filled in is never read again."""
    if isinstance(value, dict):
        return {key: fill(each, inputs) for key, each in value.items()}
    if isinstance(value, list):
        return [fill(each, inputs) for each in value]
    if not isinstance(value, str):
        return value
    whole = _REFERENCE.fullmatch(value)
    return inputs.get(whole[1], value) if whole else fill_text(value, inputs)


def fill_text(text: str, inputs: Mapping[str, Any]) -> str:
    def written(found: re.Match[str]) -> str:
        return as_text(inputs.get(found[1], found[0]))

    return _REFERENCE.sub(written, text)
