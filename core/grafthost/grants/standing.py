"""One kind of write, which a standing grant lets an agent make without approval."""

import re
from typing import NamedTuple, Self
from urllib.parse import unquote

from grafthost.grants.origins import Origin

MAX_CHARACTERS = 2_000
_FORM = re.compile(r"([A-Z]{1,20}|tool:[\w./-]+) +((?:https?://)?[^/?#\s]+)(/[!-\"$-~]*)?")
# A server could take anything else for a step up the path, or for several steps.
_ONE_PART = re.compile(r"(?!\.+$)[^/\\;%?#\x00-\x20]+")


class Scope(NamedTuple):
    action: str  # an HTTP method, or `tool:NAME` on an MCP server
    origin: Origin
    target: str  # the path and the query. In a grant, `*` may stand for one part of the path.

    @classmethod
    def of(cls, text: str) -> Self:
        found = len(text) <= MAX_CHARACTERS and _FORM.fullmatch(text.strip())
        if not found:
            raise ValueError(
                f"{text[:200]!r} is not a write, such as 'POST api.example.org/issues/*/comments' "
                "or 'tool:add_note mcp.example.org/mcp'"
            )
        return cls(found[1], Origin.of(found[2]), found[3] or "/")

    def covers(self, write: "Scope") -> bool:
        (path, *query), (its_path, *its_query) = (
            each.target.split("?", 1) for each in (self, write)
        )
        parts, its_parts = path.split("/"), its_path.split("/")
        return (
            (self.action, query, len(parts)) == (write.action, its_query, len(its_parts))
            and self.origin.covers(write.origin)
            and all(
                part == its or (part == "*" and _ONE_PART.fullmatch(unquote(its)))
                for part, its in zip(parts, its_parts, strict=True)
            )
        )

    @property
    def alone(self) -> str | None:
        """The grant that covers this write and no other, if one can be written."""
        text = str(self)
        is_plain = "*" not in text and len(text) <= MAX_CHARACTERS and _FORM.fullmatch(text)
        return text if is_plain and Scope.of(text) == self else None

    def __str__(self) -> str:
        return f"{self.action} {self.origin}{self.target}"
