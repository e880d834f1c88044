"""Swaps credentials and personal data for placeholders, the same one for the same value."""

import re

from grafthost.guards import credentials, personal

PLACEHOLDER = re.compile(
    rf"<(?:SECRET|{'|'.join(personal.KINDS)})_\d+>|graft_secret_[0-9a-f]{{32}}"
)


class Masker:
    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}

    def mask(self, text: str, *, is_code: bool = False) -> str:
        """Code has only its credentials masked: an address in it may be what is wrong."""
        spans = [(*span, "SECRET") for span in credentials.find(text)]
        spans += [] if is_code else personal.find(text)
        pieces, position = [], 0
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= position:
                fresh = f"<{kind}_{len(self._placeholders) + 1}>"
                pieces += [
                    text[position:start],
                    self._placeholders.setdefault(text[start:end], fresh),
                ]
            position = max(position, end)
        return "".join([*pieces, text[position:]])
