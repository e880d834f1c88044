"""All of a host's guards, asked as one. No text is examined twice while it is in use."""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from grafthost.common.scores import score_of
from grafthost.guards import answers, credentials, injection, personal, texts
from grafthost.guards.base import GUESS, SECRET, Guard, Json, Span
from grafthost.secrets.values import Redactor

CACHED_FINDINGS = 50_000
MAX_FINDINGS = 10
NONE_KNOWN = Redactor()
Found = TypeVar("Found", list[Span], dict[str, float])
# Much text is JSON, where the `n` of `\n` is no part of the next word. Each keeps its length.
_ESCAPES = {"\\\\": "  ", "\\n": " \n", "\\r": " \r", "\\t": " \t", '\\"': '""', "\\/": "//"}
_CODE_POINT = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[bf])")


class Depth(IntEnum):
    """How much to look for. Each includes those before it."""

    KNOWN_SECRETS = 0
    SECRETS = 1
    PERSONAL_DATA = 2


class BuiltIn(Guard):
    secrets = staticmethod(credentials.find_issued)
    guessed_secrets = staticmethod(credentials.find_labelled)
    personal_data = staticmethod(personal.find)
    signs = staticmethod(injection.signs)
    faults = staticmethod(answers.faults)


class Panel:
    def __init__(self, guards: Sequence[Guard] = (BuiltIn(),)) -> None:
        self._guards = guards
        # What is still in use moves to the newer half. Threads may share plain dicts.
        self._newer: dict[Hashable, Any] = {}
        self._older: dict[Hashable, Any] = {}
        self._size = 0

    def spans(self, text: str, depth: Depth, known: Redactor) -> list[Span]:
        """In order, and with no overlap."""

        def find() -> list[Span]:
            if depth == Depth.KNOWN_SECRETS:
                return _apart(Span(*each) for each in credentials.find_known(text, known))
            plain, found = _unescaped(text), list(self.spans(text, Depth(depth - 1), known))
            for guard in self._guards:
                if depth == Depth.SECRETS:
                    found += (Span(*each) for each in guard.secrets(plain))
                    found += (Span(*each, GUESS) for each in guard.guessed_secrets(plain))
                else:
                    found += guard.personal_data(plain)
            return _apart(found)

        return self._cached(text, (depth, known), find)

    def signs(self, text: str) -> Mapping[str, float]:
        def find() -> dict[str, float]:
            return dict(chain.from_iterable(each.signs(text).items() for each in self._guards))

        return self._cached(text, "signs", find)

    def findings(
        self, messages: list[Json], roles: tuple[str, ...] = texts.STRANGERS
    ) -> list[Json]:
        """The messages of strangers that have any sign of injection, the worst first."""
        scored = [
            {"message": place, "score": score_of(signs), "signs": sorted(signs)}
            for place, text in texts.from_strangers(messages, roles)
            if (signs := self.signs(text))
        ]
        return sorted(scored, key=itemgetter("score"), reverse=True)[:MAX_FINDINGS]

    def faults(self, request: Json, completion: Json) -> list[str]:
        return [
            fault
            for choice in completion["choices"]
            for guard in self._guards
            for fault in guard.faults(request, choice)
        ]

    def _cached(self, text: str, question: Hashable, find: Callable[[], Found]) -> Found:
        key = (hashlib.sha256(text.encode(errors="replace")).digest(), question)
        found: Found | None = self._newer.get(key)
        if found is None:
            found = self._older.get(key)
            found = find() if found is None else found
            if self._size > CACHED_FINDINGS:
                self._older, self._newer, self._size = self._newer, {}, 0
            self._newer[key] = found
            self._size += 1 + len(found)
        return found


def _unescaped(text: str) -> str:
    if "\\" in text:
        for escape, plain in _ESCAPES.items():
            text = text.replace(escape, plain)
        text = _CODE_POINT.sub(lambda found: " " * len(found[0]), text)
    return text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")


def _apart(spans: Iterable[Span]) -> list[Span]:
    """Join what overlaps. A secret makes the whole a secret, and a doubt gives way."""
    kept: list[Span] = []
    for span in sorted(spans):
        if not kept or span.start >= (last := kept[-1]).end:
            kept.append(span)
        elif span.is_certain and not last.is_certain:
            kept[-1] = span
        elif span.is_certain:
            kinds = (last.kind, span.kind)
            kind = next((each for each in (SECRET, GUESS) if each in kinds), last.kind)
            kept[-1] = Span(last.start, max(last.end, span.end), kind)
    return kept
