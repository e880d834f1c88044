"""What a commit points at and does not hold: its submodules and LFS files.

They are stored in the commit's own mirror under the names that it has for them, so a later commit
with the same ones, such as a patch, needs no network. Everything here blocks.
"""

import hashlib
import io
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from dulwich.config import ConfigFile
from dulwich.objects import S_ISGITLINK, Blob, Commit, ObjectID, TreeEntry
from dulwich.refs import Ref
from dulwich.repo import Repo

from grafthost.errors import GraftError, Unavailable
from grafthost.repos import lfs, trees
from grafthost.repos.access import Access
from grafthost.repos.remote import Held
from grafthost.repos.sources import Source

MAX_SUBMODULES = 100
MAX_NESTING = 8


class Listing:
    """One commit's own files."""

    def __init__(self, repo: Repo, commit: ObjectID) -> None:
        found = repo.object_store[commit]
        if not isinstance(found, Commit):
            raise Unavailable("tree", f"{commit.decode()} is not a commit")
        self._objects = repo.object_store
        root, *self.files = trees.entries(self._objects, found.tree)
        self.submodules = {path: sha for path, mode, sha in self.files if S_ISGITLINK(mode)}
        self.pointers = lfs.pointers(self._objects, self.files)
        own = (sha for _, mode, sha in self.files if not S_ISGITLINK(mode))
        self.objects = dict.fromkeys([commit, root.sha, *own])

    @property
    def attached(self) -> set[bytes]:
        return {*self.submodules, *self.pointers}

    def setting(self, file: bytes) -> ConfigFile:
        shas = [sha for path, mode, sha in self.files if path == file and stat.S_ISREG(mode)]
        text = self._objects[shas[0]].as_raw_string() if shas else b""
        try:
            return ConfigFile.from_file(io.BytesIO(text), expand_includes=False)
        except ValueError as error:
            raise GraftError(f"{file.decode()} cannot be read: {error}") from None


@dataclass
class Whole:
    """A commit's files, with the attachments that the mirror has in their places."""

    files: list[TreeEntry] = field(default_factory=list)
    objects: dict[ObjectID, None] = field(default_factory=dict)  # of the attachments alone

    def add(self, repo: Repo, listing: Listing, prefix: bytes = b"", level: int = 0) -> "Whole":
        trees.check_size(len(self.files) + len(listing.files), 0)
        for path, mode, sha in listing.files:
            if (pointer := listing.pointers.get(path)) and (blob := _stored(repo, pointer)):
                self.objects[sha := blob] = None
            self.files.append(TreeEntry(prefix + path, mode, sha))
            if S_ISGITLINK(mode) and level < MAX_NESTING and sha in repo.object_store:
                inner = Listing(repo, sha)
                self.objects |= inner.objects
                self.add(repo, inner, prefix + path + b"/", level + 1)
        return self


class Collector:
    """Fetches what one commit needs, within the limits."""

    def __init__(self, repo: Repo, access: Access, lfs_mb: int, folder: str) -> None:
        self._repo, self._access, self._lfs_mb = repo, access, lfs_mb
        self._folder = os.fsencode(f"{folder}/".lstrip("/"))
        self._lfs_bytes = self._submodules = 0

    def collect(
        self, source: Source, listing: Listing, prefix: bytes = b"", level: int = 0
    ) -> None:
        pointers = {prefix + path: pointer for path, pointer in listing.pointers.items()}
        self._large_files(source, listing, pointers)
        for path, commit in listing.submodules.items():
            if self._is_needed(prefix + path):
                with _naming("the submodule", prefix + path):
                    inner = self._submodule(source, listing, path, commit, level)
                if inner:
                    self.collect(
                        inner, Listing(self._repo, commit), prefix + path + b"/", level + 1
                    )

    def _is_needed(self, path: bytes) -> bool:
        """An agent in a monorepo is not held up by what other folders attach."""
        return path.startswith(self._folder) or self._folder.startswith(path + b"/")

    def _submodule(
        self, source: Source, listing: Listing, path: bytes, commit: ObjectID, level: int
    ) -> Source | None:
        config, objects = listing.setting(b".gitmodules"), self._repo.object_store
        sections = [dict(config.items(name)) for name in config.sections()]
        entry = next((each for each in sections if each.get(b"path") == path), {})
        if b"url" not in entry or entry.get(b"update") == b"none":
            return None  # git leaves these empty too
        self._submodules += 1
        if self._submodules > MAX_SUBMODULES or level >= MAX_NESTING:
            raise GraftError(f"the limit is {MAX_SUBMODULES} submodules, {MAX_NESTING} deep")
        inner = source.neighbour(entry[b"url"].decode(errors="replace"))
        if commit not in objects:
            self._access.to(inner).fetch(objects, commit.decode(), Held(), 1)
            if commit not in objects:
                raise GraftError(f"{inner.url} has no commit {commit.decode()[:10]}; is it pushed?")
        return inner

    def _large_files(
        self, source: Source, listing: Listing, pointers: Mapping[bytes, lfs.Pointer]
    ) -> None:
        needed = {pointer: path for path, pointer in pointers.items() if self._is_needed(path)}
        self._lfs_bytes += sum(pointer.size for pointer in needed)
        if needed and self._lfs_bytes > self._lfs_mb << 20:
            largest = max(needed, key=lambda pointer: pointer.size)
            with _naming("the LFS file", needed[largest]):
                limit = f"the limit of {self._lfs_mb} MB in all, which `git.lfs_mb` sets"
                raise GraftError(f"its {largest.size:,} bytes take the repo past {limit}")
        missing = [pointer for pointer in needed if not _stored(self._repo, pointer)]
        contents = self._download(source, listing, missing)
        for pointer in missing:
            with _naming("the LFS file", needed[pointer]):
                blob = Blob.from_string(next(contents))
                if _keep(self._repo, blob) != pointer:
                    raise GraftError("what was fetched does not match its pointer")

    def _download(
        self, source: Source, listing: Listing, pointers: list[lfs.Pointer]
    ) -> Iterator[bytes]:
        config = listing.setting(b".lfsconfig")
        url = dict(config.items((b"lfs",))).get(b"url") if config.has_section((b"lfs",)) else None
        if url is None:
            yield from self._access.to(source).large_files(pointers)
            return
        # The usual endpoint of a repo is reached as that repo is.
        named = url.decode(errors="replace").rstrip("/")
        repo = named.removesuffix("/info/lfs")
        remote = self._access.to(source.neighbour(repo))
        yield from remote.large_files(pointers, named if repo == named else None)


def index_large_files(repo: Repo, restored: Iterator[ObjectID]) -> None:
    """Make restored blobs known by the name that an LFS pointer would have for them."""
    for sha in restored:
        if isinstance(blob := repo.object_store[sha], Blob):
            _keep(repo, blob)


def _keep(repo: Repo, blob: Blob) -> lfs.Pointer:
    pointer = lfs.Pointer(hashlib.sha256(blob.data).hexdigest(), len(blob.data))
    if blob.id not in repo.object_store:
        repo.object_store.add_object(blob)
    repo.refs[_ref(pointer)] = blob.id
    return pointer


def _stored(repo: Repo, pointer: lfs.Pointer) -> ObjectID | None:
    return repo.refs.follow(_ref(pointer))[1]


def _ref(pointer: lfs.Pointer) -> Ref:
    return Ref(f"refs/lfs/{pointer.oid}-{pointer.size}".encode())


@contextmanager
def _naming(what: str, path: bytes) -> Iterator[None]:
    try:
        yield
    except GraftError as error:
        kind = error.kind if isinstance(error, Unavailable) else "tree"
        raise Unavailable(kind, f"cannot fetch {what} {os.fsdecode(path)!r}: {error}") from None
