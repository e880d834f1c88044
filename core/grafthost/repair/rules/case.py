"""What a rule is given, and what it gives back."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from grafthost.errors import GraftError
from grafthost.repair.rules.tools.snapshots import Changes, History, Snapshot
from grafthost.repos.dependencies.layout import import_roots
from grafthost.repos.dependencies.needs import Place
from grafthost.repos.failures import Failure
from grafthost.repos.mirror import DEPTH, Mirror
from grafthost.repos.sources import Release

_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)|\(at ([^\n]+):(\d+)\)')


@dataclass(frozen=True)
class Remedy:
    summary: str
    files: Changes  # new contents, or None to delete, by path from the manifest's folder
    is_revert: bool = False  # it undoes the author's work, so it is offered last


@dataclass(frozen=True)
class Case:
    failure: Failure
    root: Path  # the broken commit's files, from the manifest's folder
    mirror: Mirror
    last_good: Release | None

    def read(self, path: str) -> bytes:
        return self.now.read(path)

    def symptom(self, pattern: str) -> re.Match[str] | None:
        """Look in the error itself, and not in the code that its traceback quotes."""
        errors = re.findall(r"(?m)^\S.*", self.failure.traceback)
        return re.search(pattern, "\n".join([self.failure.message, *reversed(errors)]))

    @cached_property
    def places(self) -> list[tuple[str, int]]:
        """The repo's files and lines that the failure passed through, the innermost first."""
        found = _PLACE.findall(f"{self.failure.traceback}\n{self.failure.message}")
        # A skill's paths start with its name.
        skipped = int(self.failure.origin != self.failure.pins[0])
        named = (((a or c).split("/", skipped)[-1], int(b or d)) for a, b, c, d in reversed(found))
        return list(dict.fromkeys(place for place in named if place[0] in self.now.files))

    @cached_property
    def history(self) -> History:
        roots = [Path("src")]
        with suppress(GraftError):  # the manifest may be what is broken
            roots = [*import_roots(Place(self.root, self.root)), *roots]
        deepest_first = sorted({*roots, Path()}, key=lambda root: (-len(root.parts), root))
        return History(self.mirror, self.failure.origin.source.path, list(map(str, deepest_first)))

    @property
    def now(self) -> Snapshot:
        return self.history.at(self.failure.origin.commit)

    @cached_property
    def good_commit(self) -> str | None:
        pin = self.last_good.pin_of(self.failure.origin.source) if self.last_good else None
        return pin.commit if pin and self.mirror.has(pin.commit) else None

    @cached_property
    def earlier(self) -> list[str]:
        """The commits before the broken one, nearest first. A force-push keeps the good one in."""
        parents = self.mirror.history(self.failure.origin.commit, DEPTH)
        return list(dict.fromkeys(filter(None, [*parents, self.good_commit])))

    @property
    def base(self) -> str | None:
        """What to compare with. A commit that ran once can still be the one that is broken."""
        is_usable = self.good_commit not in (None, self.failure.origin.commit)
        return self.good_commit if is_usable else next(iter(self.earlier), None)

    def last_with(self, *paths: str) -> str | None:
        """The nearest earlier commit that had any of these files."""
        return next(self._commits_with(paths), None)

    def versions(self, *paths: str) -> Iterator[Snapshot]:
        """The earlier commits that had any of these files, nearest first."""
        return map(self.history.at, self._commits_with(paths))

    def _commits_with(self, paths: tuple[str, ...]) -> Iterator[str]:
        holds = self.history.holds
        return (commit for commit in self.earlier if any(holds(commit, path) for path in paths))


Rule = Callable[[Case], Iterator[Remedy]]
