"""A patch, as critics see it."""

import ast
import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from pydantic import BaseModel

from grafthost.grants import Requests


class Finding(BaseModel):
    message: str
    blocks: bool  # otherwise the reviewer is only shown it
    critic: str = ""


def block(message: str) -> Finding:
    return Finding(message=message, blocks=True)


def flag(message: str) -> Finding:
    return Finding(message=message, blocks=False)


class Line(NamedTuple):
    path: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.number}"


class Side(NamedTuple):
    tree: Path
    packages: Collection[str]  # the names of those installed
    requests: Requests

    @classmethod
    def of(cls, tree: Path, pinned: Iterable[str], requests: Requests) -> "Side":
        return cls(tree, {canonicalize_name(each.partition("==")[0]) for each in pinned}, requests)

    def read(self, path: str) -> str:
        file = self.tree / path
        is_plain = file.is_file() and file.resolve() == self.tree.resolve() / path
        return file.read_text("utf-8-sig", "replace") if is_plain else ""


@dataclass(frozen=True)
class Change:
    before: Side
    after: Side
    paths: Sequence[str]  # each file that was added, changed or deleted
    import_path: Sequence[Path]  # where the patched code finds modules
    allowed_packages: Collection[str] | None

    @cached_property
    def added_lines(self) -> list[Line]:
        found = []
        for path in self.paths:
            old, new = (side.read(path).split("\n") for side in (self.before, self.after))
            for tag, _, _, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
                found += [Line(path, n + 1, new[n]) for n in range(first, last) if tag != "equal"]
        return found

    def is_added(self, path: str, number: int, last: int | None = None) -> bool:
        return any(
            each.path == path and number <= each.number <= (last or number)
            for each in self.added_lines
        )

    def modules(self) -> Iterator[tuple[str, ast.Module]]:
        """The changed Python files that this Python can parse."""
        for path in self.paths:
            if path.endswith(".py") and (source := self.after.read(path)):
                try:
                    yield path, ast.parse(source)
                except (SyntaxError, ValueError, RecursionError):
                    continue


Critic = Callable[[Change], Iterable[Finding]]


def read(critics: Iterable[Critic], change: Change) -> list[Finding]:
    return [
        each.model_copy(update={"critic": critic.__name__})
        for critic in critics
        for each in critic(change)
    ]
