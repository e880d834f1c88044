"""Cuts a long answer into messages, where a reader would least mind."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable

from grafthost.common.text import harmless

MAX_PARTS = 10
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_JOINER = "\N{ZERO WIDTH JOINER}"


def width(text: str) -> int:
    """In UTF-16 units, which is the strictest way in which a service counts."""
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int, escape: Callable[[str], str]) -> list[str]:
    """Each part is escaped by itself, so no cut can undo an escape."""
    parts: list[str] = []
    rest = harmless(text).strip()
    while rest and len(parts) < MAX_PARTS:
        end = _end_of_part(rest[: limit + 1], limit, escape)
        if part := rest[:end].rstrip():
            parts.append(escape(part))
        rest = rest[end:].lstrip("\n")
    return [*parts, escape(f"({len(rest):,} more characters are left out.)")] if rest else parts


def _end_of_part(text: str, limit: int, escape: Callable[[str], str]) -> int:
    room = bisect_right(range(len(text)), limit, key=lambda last: width(escape(text[: last + 1])))
    if room == len(text):
        return room
    for mark in _BREAKS:
        if (found := text.rfind(mark, room // 2, room)) >= 0:
            return found + len(mark)
    ends = range(room, room // 2, -1)
    return next((end for end in ends if not _belong_together(text[end - 1], text[end])), room)


def _belong_together(before: str, after: str) -> bool:
    """A letter and its accent, or the pieces of one emoji."""
    return _JOINER in (before, after) or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")
