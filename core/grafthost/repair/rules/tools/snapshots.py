"""The files of a commit, and the modules that they make."""

import ast
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePosixPath

from dulwich.objects import Blob, Commit, ObjectID
from dulwich.repo import Repo

from grafthost.common.formats import MAX_FILE_BYTES
from grafthost.evidence.suites import is_test_file
from grafthost.repair.rules.tools.code import Code
from grafthost.repos import trees
from grafthost.repos.mirror import Mirror

MAX_MODULES = 500
Changes = Mapping[str, bytes | None]  # new contents by path, or None to delete the file


@dataclass(frozen=True)
class File:
    id: bytes
    load: Callable[[], bytes] = field(compare=False)

    @classmethod
    def of(cls, content: bytes) -> "File":
        return cls(Blob.from_string(content).id, lambda: content)

    @cached_property
    def source(self) -> bytes:
        """One that is too large to be a person's work reads as what is not Python."""
        content = self.load()
        return content if len(content) <= MAX_FILE_BYTES else b"\0"

    @cached_property
    def code(self) -> Code | None:
        return Code.parse(self.source)


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, File]  # by path from the manifest's folder; links are left out
    roots: Sequence[str]  # the folders that imports start from, the top one last

    def read(self, path: str) -> bytes:
        return self.files[path].load() if path in self.files else b""

    def code(self, path: str | None) -> Code | None:
        file = self.files.get(path) if path and path.endswith(".py") else None
        return file.code if file else None

    def modules(self, among: Iterable[str]) -> Iterator[tuple[str, Code]]:
        """All but the tests, since a patch's own changes to those are never evidence."""
        for path in sorted(among)[:MAX_MODULES]:
            if not is_test_file(path) and (code := self.code(path)):
                yield path, code

    def mentioning(self, names: Iterable[str]) -> list[str]:
        """The Python files that hold the last part of any of the names. Parsing all is slow."""
        words = {name.rpartition(".")[2].encode() for name in names}
        sources = (path for path in self.files if path.endswith(".py"))
        return [path for path in sources if any(word in self.files[path].source for word in words)]

    def differing_from(self, other: "Snapshot") -> list[str]:
        paths = self.files.keys() | other.files.keys()
        return sorted(path for path in paths if self.files.get(path) != other.files.get(path))

    def changed(self, changes: Changes) -> "Snapshot":
        kept = {path: file for path, file in self.files.items() if path not in changes}
        new = {path: File.of(content) for path, content in changes.items() if content is not None}
        return replace(self, files=kept | new)

    def paths_for(self, module: str) -> list[str]:
        stems = [str(PurePosixPath(root, module.replace(".", "/"))) for root in self.roots]
        return [stem + ending for stem in stems for ending in ("/__init__.py", ".py")]

    def path_of(self, module: str) -> str | None:
        return next((path for path in self.paths_for(module) if path in self.files), None)

    def name_of(self, path: str) -> str:
        """Empty if no import statement can reach the file."""
        file = PurePosixPath(path.removesuffix(".py"))
        parts = next(file.relative_to(r) for r in self.roots if file.is_relative_to(r)).parts
        name = ".".join(parts).removesuffix(".__init__")
        return name if all(map(str.isidentifier, parts)) else ""

    def package_of(self, path: str) -> str:
        name = self.name_of(path)
        return name if path.endswith("/__init__.py") else name.rpartition(".")[0]

    def source_of(self, statement: ast.ImportFrom, path: str) -> str:
        """The full name of the module that a statement in this file imports from."""
        parts = self.package_of(path).split(".") if statement.level else []
        kept = parts[: max(0, len(parts) + 1 - statement.level)]
        return ".".join(filter(None, [*kept, statement.module]))

    @cached_property
    def importable(self) -> set[str]:
        """Each module and package, with or without an `__init__.py`."""
        names = (self.name_of(path).split(".") for path in self.files if path.endswith(".py"))
        return {".".join(parts[: n + 1]) for parts in names for n in range(len(parts))} - {""}

    def offers(self, module: str, name: str) -> bool:
        code = self.code(self.path_of(module))
        in_its_code = code is not None and (code.is_open_ended or name in code.globals)
        return in_its_code or name == "*" or f"{module}.{name}" in self.importable


class History:
    """Snapshots of one folder of a mirror. They share files, so that each is parsed once."""

    def __init__(self, mirror: Mirror, folder: str, roots: Sequence[str]) -> None:
        self._mirror = mirror
        self._prefix = f"{folder}/" if folder else ""
        self._roots = roots
        self._files: dict[ObjectID, File] = {}
        self._snapshots: dict[str, Snapshot] = {}

    def at(self, commit: str) -> Snapshot:
        if commit not in self._snapshots:
            self._snapshots[commit] = Snapshot(dict(self._list(commit)), self._roots)
        return self._snapshots[commit]

    def holds(self, commit: str, path: str) -> bool:
        return self._mirror.holds(commit, self._prefix + path)

    def renames(self, old: str, new: str) -> dict[str, str]:
        """As git sees them: files that are gone, each with a new one that is much like it."""
        before, after = self.at(old).files, self.at(new).files
        pairs = (
            (gone.removeprefix(self._prefix), come.removeprefix(self._prefix))
            for gone, come in self._mirror.changes(old, new)
            if gone and come and gone.startswith(self._prefix) and come.startswith(self._prefix)
        )
        return {a: b for a, b in pairs if a in before and a not in after and b in after}

    def _list(self, commit: str) -> Iterator[tuple[str, File]]:
        with Repo(self._mirror.folder) as repo:
            found = repo[commit.encode()]
            assert isinstance(found, Commit)
            entries = trees.entries(repo.object_store, found.tree)
        for name, mode, sha in entries:
            if stat.S_ISREG(mode) and (path := os.fsdecode(name)).startswith(self._prefix):
                file = self._files.setdefault(sha, File(sha, partial(self._load, sha)))
                yield path.removeprefix(self._prefix), file

    def _load(self, sha: ObjectID) -> bytes:
        with Repo(self._mirror.folder) as repo:
            return repo[sha].as_raw_string()
