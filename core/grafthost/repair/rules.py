"""Repairs that need no model. A rule only reads the repo; it never runs any of it."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from grafthost.repos import manifest
from grafthost.repos.failures import Failure
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import Release

HISTORY_COMMITS = 200
FORWARDER = '''"""The old name of `{new}`."""

import sys

import {new}

sys.modules[__name__] = {new}
'''


@dataclass(frozen=True)
class Remedy:
    summary: str
    files: Mapping[str, bytes]  # new contents, by path from the manifest's folder
    is_revert: bool = False  # it undoes the author's work, so it is offered last


@dataclass(frozen=True)
class Case:
    failure: Failure
    root: Path  # the broken commit's files, from the manifest's folder
    mirror: Mirror
    last_good: Release | None

    def read(self, path: str) -> bytes:
        file = manifest.inside(self.root, path)
        return file.read_bytes() if file.is_file() else b""

    def successor(self, path: str) -> str | None:
        """The file that took the place of one that is gone."""
        broken, folder = self.failure.origin.commit, PurePosixPath(self.failure.origin.source.path)
        gone = str(folder / path)
        history = self.mirror.history(broken, HISTORY_COMMITS)
        before = next((commit for commit in history if self.mirror.holds(commit, gone)), None)
        changes = [
            (old, str(PurePosixPath(new).relative_to(folder)))
            for old, new in (self.mirror.changes(before, broken) if before else ())
            if new and new.endswith(".py") and PurePosixPath(new).is_relative_to(folder)
        ]
        renamed = [new for old, new in changes if old == gone]
        # A file that was rewritten as it moved looks new to git, but it still holds the hooks.
        rewritten = [
            new
            for old, new in changes
            if old is None and re.search(rb"def graft_(run|tools)\b", self.read(new))
        ]
        candidates = renamed or rewritten
        return candidates[0] if len(candidates) == 1 else None


Rule = Callable[[Case], Iterator[Remedy]]


def renamed_entry_point(case: Case) -> Iterator[Remedy]:
    """An entry point was left pointing at a module that has been renamed or moved."""
    if case.failure.kind != "entry_point":
        return
    text, moves = case.read(manifest.FILE), []
    for group, name, value in _entry_points(text):
        old = value.partition(":")[0].strip()
        files = list(_files_for(old))
        if any((case.root / file).exists() for file in files):
            continue
        for file in files:
            if (moved := case.successor(file)) and (new := _module_of(moved)):
                text = _repoint(text, (group, name, value), value.replace(old, new, 1))
                moves.append((file, old, new))
                break
    if not moves:
        return
    summary = "; ".join(
        f"Point the entry point at {new}, as {old} was renamed" for _, old, new in moves
    )
    yield Remedy(summary, {manifest.FILE: text})
    # A patch's own changes to tests are never evidence, so tests that use the old name need it.
    forwarders = {file: FORWARDER.format(new=new).encode() for file, _, new in moves}
    yield Remedy(
        f"{summary}, and keep the old name importable", {manifest.FILE: text, **forwarders}
    )


def _entry_points(text: bytes) -> list[tuple[str, str, str]]:
    groups = tomllib.loads(text.decode("utf-8-sig")).get("project", {}).get("entry-points", {})
    ours = (manifest.AGENTS, manifest.SKILLS)
    return [(group, name, value) for group in ours for name, value in groups.get(group, {}).items()]


def _repoint(text: bytes, entry_point: tuple[str, str, str], value: str) -> bytes:
    """Change the one string that is this entry point, and no other byte."""
    wanted = [
        (each[0], each[1], value) if each == entry_point else each for each in _entry_points(text)
    ]
    for found in re.finditer(rb"(?<=[\"'])%s(?=[\"'])" % re.escape(entry_point[2].encode()), text):
        changed = text[: found.start()] + value.encode() + text[found.end() :]
        try:
            if _entry_points(changed) == wanted:
                return changed
        except tomllib.TOMLDecodeError:
            continue  # that was a key, and now repeats another
    return text


def _files_for(module: str) -> Iterator[str]:
    for folder in ("", "src/"):
        for ending in (".py", "/__init__.py"):
            yield folder + module.replace(".", "/") + ending


def _module_of(path: str) -> str | None:
    parts = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").split("/")
    return ".".join(parts) if all(part.isidentifier() for part in parts) else None


BUILT_IN: list[Rule] = [renamed_entry_point]
