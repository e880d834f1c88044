"""Swaps secrets and personal data for placeholders, the same one for the same value.

A placeholder is a kind and a keyed digest of the value, so nothing has to be stored for it to be
the same on every host, and nobody without the key can test a guess.
"""

import hashlib
import os
import re
from collections import Counter
from typing import Any

from grafthost.guards import personal, texts
from grafthost.guards.base import GUESS, SECRET, Span
from grafthost.guards.panel import NONE_KNOWN, Depth, Panel
from grafthost.secrets.values import Redactor

_TAG = "[0-9a-f]{10}"
_LOOKALIKE = re.compile(f"_({_TAG})")
PLACEHOLDER = re.compile(
    rf"(?:{SECRET}|{'|'.join(personal.KINDS)})_{_TAG}|graft_secret_[0-9a-f]{{32}}"
)
_STRING_OR_PLACEHOLDER = re.compile(rf'("(?:[^"\\]++|\\.)*+"?)|(\b[A-Z]++_{_TAG})', re.S)


class Masker:
    """For one request. What it has masked is all that the answer can have restored."""

    def __init__(
        self, panel: Panel | None = None, known: Redactor = NONE_KNOWN, key: bytes = b""
    ) -> None:
        self._panel = panel or Panel()
        self._known = known
        self._keyed = hashlib.blake2s(key=key or os.urandom(32), digest_size=5)
        self._placeholders: dict[str, str] = {}
        self._taken: set[str] = set()  # tags that the text itself has, and must keep
        self.originals: dict[str, str] = {}  # by placeholder, and never a sure secret

    def counts(self) -> dict[str, int]:
        """How many different values of each kind it has masked."""
        return dict(Counter(each[:-11] for each in self._placeholders.values()))

    def mask(self, text: str, *, is_code: bool = False) -> str:
        """Code has only its credentials masked: an address in it may be what is wrong."""
        masked: str = self.mask_all(text, Depth.SECRETS if is_code else Depth.PERSONAL_DATA)
        return masked

    def mask_all(self, value: Any, depth: Depth) -> Any:
        """Everything is read first, as one part may show what a number in another is."""
        found: dict[tuple[str, str], list[Span]] = {}

        def read(text: str, field: str) -> str:
            is_verbatim = texts.is_verbatim(text, field)
            if (text, field) not in found:
                how = Depth.KNOWN_SECRETS if is_verbatim else depth
                found[text, field] = self._panel.spans(text, how, self._known)
                self._taken.update(() if is_verbatim else _LOOKALIKE.findall(text))
            return text

        copy = texts.rewrite(value, read)
        if not any(found.values()):
            return copy
        for (text, _), spans in found.items():
            self._name_all(text, spans)
        return texts.rewrite(value, lambda text, field: self._swap(text, field, found[text, field]))

    def _name_all(self, text: str, spans: list[Span]) -> None:
        certain = {text[start:end]: kind for start, end, kind, is_certain in spans if is_certain}
        for value, kind in certain.items():
            if value not in self._placeholders:
                self._placeholders[value] = self._name(value, kind)

    def _name(self, value: str, kind: str) -> str:
        digest, material = self._keyed.copy(), value.encode()
        while True:
            digest.update(material)
            placeholder = f"{SECRET if kind == GUESS else kind}_{(tag := digest.hexdigest())}"
            if kind == SECRET:
                return placeholder
            if tag not in self._taken and self.originals.setdefault(placeholder, value) == value:
                return placeholder

    def _swap(self, text: str, field: str, spans: list[Span]) -> str:
        if spans and texts.is_verbatim(text, field):  # so that a file in base64 still decodes
            return self._known(text)
        pieces: list[str] = []
        position = 0
        for start, end, _, _ in spans:
            if placeholder := self._placeholders.get(text[start:end]):
                pieces += (text[position:start], placeholder)
                position = end
        masked = "".join([*pieces, text[position:]])
        if pieces and field == "arguments":  # which must stay JSON, though a number was masked
            return _STRING_OR_PLACEHOLDER.sub(lambda found: found[1] or f'"{found[2]}"', masked)
        return masked
