"""Secrets that nobody stored as such. A wrong guess garbles every text that has the word in it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from grafthost.secrets.values import MIN_LENGTH
from grafthost.settings.models import FROM_ENVIRONMENT

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:api|secret|access|private|master)[_-]?key|token|secret|password"
    r"|authorization|bw_session)$|^op_session_",
    re.IGNORECASE,
)
_VAGUE_NAME = re.compile(r"(?:^|[_-])(?:key|tokens|credentials)$", re.IGNORECASE)
# A word or two, a number, or the path of a key file.
_PLAIN = re.compile(
    r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14})(?:[ _.-][A-Za-z]{1,14}|[A-Z][a-z]{1,14})?|\d{1,12}|/.*"
)
_GENERATED = re.compile(r"(?=[a-z]{0,11}\d)(?=\d{0,11}[a-z])[a-z\d]{12}|[a-z\d]{24}", re.IGNORECASE)


class _Hint(IntEnum):
    """What a name says of its value."""

    NONE = 0
    VAGUE = 1  # as `SORT_KEY`, so the value must also look generated
    SECRET = 2


def found_in(settings: Any) -> set[str]:
    """The keys, tokens and passwords among settings or variables, going by their names."""
    return set(_found(settings, _Hint.NONE, os.environ))


def parts_of(value: str) -> set[str]:
    """It may hold secrets that are used alone: an OAuth credential does, and a database's URL."""
    inner: Any = value
    with suppress(ValueError, RecursionError):
        inner = json.loads(value) if value.startswith("{") else value
    parts = (each.strip() for each in (value, *_found(inner, _Hint.NONE, environment={})))
    return {each for each in parts if len(each) >= MIN_LENGTH}


def _found(setting: Any, hint: _Hint, environment: Mapping[str, str]) -> Iterator[str]:
    if isinstance(setting, SecretStr):
        yield from _found(setting.get_secret_value(), _Hint.SECRET, environment)
    elif isinstance(setting, dict):
        for name, value in setting.items():
            yield from _found(value, _hint_of(str(name)) or min(hint, _Hint.VAGUE), environment)
    elif isinstance(setting, list | tuple):
        for value in setting:
            yield from _found(value, hint, environment)
    elif isinstance(setting, str):
        if setting.startswith(FROM_ENVIRONMENT):
            setting = environment.get(setting.removeprefix(FROM_ENVIRONMENT), "")
            hint = hint and _Hint.SECRET  # why else keep it out of the file?
        if _is_secret(value := setting.removeprefix("Bearer "), hint):
            yield value
        with suppress(ValueError):
            if (url := urlsplit(setting)).password and url.password != url.username:
                yield from _found(unquote(url.password), _Hint.SECRET, {})


def _hint_of(name: str) -> _Hint:
    if _SECRET_NAME.search(name):
        return _Hint.SECRET
    return _Hint.VAGUE if _VAGUE_NAME.search(name) else _Hint.NONE


def _is_secret(value: str, hint: _Hint) -> bool:
    if not hint or _PLAIN.fullmatch(value):
        return False
    return hint == _Hint.SECRET or bool(_GENERATED.search(value))
