"""Edits to TOML and JSON that are proved by parsing the result."""

import codecs
import copy
import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from grafthost.repair.rules.tools.code import Edit, spliced

Parser = Callable[[str], Any]
Keys = Sequence[str | int]
MAX_TRIES = 50
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def decoded(content: bytes) -> str:
    mark, encoding, errors = _encoding(content)
    return content[len(mark) :].decode(encoding, errors)


def encoded(text: str, like: bytes) -> bytes:
    mark, encoding, errors = _encoding(like)
    return mark + text.encode(encoding, errors)


def value_at(text: str, keys: Keys, parse: Parser = tomllib.loads) -> Any:
    """None if it is not there, or the text cannot be read."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return _descend(parse(text), keys)
    return None


def first_that_sets(
    text: str, keys: Keys, value: Any, tries: Iterable[str], parse: Parser = tomllib.loads
) -> str | None:
    """The first of the tries that differs in meaning from the text by just this value."""
    wanted = copy.deepcopy(parse(text))
    _descend(wanted, keys[:-1])[keys[-1]] = value
    bounded = (each for each, _ in zip(tries, range(MAX_TRIES), strict=False))
    return next((each for each in bounded if value_at(each, (), parse) == wanted), None)


def with_string(text: str, keys: Keys, new: str, parse: Parser = tomllib.loads) -> str | None:
    """Change the one string at these keys, and not another that reads the same."""
    old = value_at(text, keys, parse)
    # Only what differs is replaced, as the file may write the rest with escapes.
    kept = max(
        n for n in range(min(len(old), len(new)) + 1) if old[len(old) - n :] == new[len(new) - n :]
    )
    before, after = old[: len(old) - kept], new[: len(new) - kept]
    start = re.split(r"""["'\\]""", old)[0]
    places = re.finditer(rf"""(?<=["'])(?={re.escape(start)})""", text)
    tries = (spliced(text, [Edit(at.start(), at.start() + len(before), after)]) for at in places)
    return first_that_sets(text, keys, new, tries, parse)


def _descend(document: Any, keys: Keys) -> Any:
    for key in keys:
        document = document[key]
    return document


def _encoding(content: bytes) -> tuple[bytes, str, str]:
    mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    return mark, encoding, "surrogateescape" if encoding == "utf-8" else "replace"
