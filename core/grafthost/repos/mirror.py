"""The host's bare copy of one remote, for one team. Everything here blocks."""

import io
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dulwich.diff_tree import RenameDetector, tree_changes
from dulwich.errors import FileFormatException, NotTreeError
from dulwich.object_store import peel_sha, tree_lookup_path
from dulwich.objects import Blob, Commit, ObjectID, SubmoduleEncountered
from dulwich.patch import write_tree_diff
from dulwich.refs import Ref
from dulwich.repo import Repo

from grafthost.common.folders import build_once, digest, locked
from grafthost.errors import Unavailable
from grafthost.repos import attachments, merges, packs, trees
from grafthost.repos.access import Access
from grafthost.repos.attachments import Collector, Listing, Whole
from grafthost.repos.remote import Held, object_id
from grafthost.repos.sources import Source

AUTHOR = b"Graft <graft@localhost>"
# Enough history for a repair to see what changed. All of it would cost seconds.
DEPTH = 50
RECENT_TIPS = 16


class Mirror:
    def __init__(self, mirrors: Path, source: Source, access: Access) -> None:
        self.folder = mirrors / digest(source.team, source.url)[:32]
        self._source, self._access = source, access

    def fetch(self, name: str) -> str:
        """The commit that an object's name leads to, fetched with recent history if it is new."""
        with self._open() as repo, suppress(KeyError):
            return repo.refs[_fetched(name)].decode()
        with self._writing() as repo:
            if _fetched(name) not in repo.refs:
                objects, held = repo.object_store, self._held(repo)
                edge = self._access.to(self._source).fetch(objects, name, held, DEPTH)
                whole = {sha for sha in held.edge if edge is None and _has_parents(repo, sha)}
                repo.update_shallow(edge, whole)
                matches = list(objects.iter_prefix(name.encode()))
                commit = peel_sha(objects, matches[0])[1] if len(matches) == 1 else None
                if not isinstance(commit, Commit):
                    message = f"{self._source.url} has no branch, tag or commit {name!r}"
                    raise Unavailable("ref", message)
                repo.refs[_fetched(name)] = commit.id
                packs.merge_small(objects)
            return repo.refs[_fetched(name)].decode()

    def fetch_attachments(self, commit: str, lfs_mb: int) -> bool:
        """Fetch the submodules and LFS files of the source's folder. Has the commit any at all?"""
        with self._writing() as repo:
            listing = Listing(repo, object_id(commit))
            Collector(repo, self._access, lfs_mb, self._source.path).collect(self._source, listing)
            return bool(listing.attached)

    def push(self, branch: str, base: str, commit: str, *, create: bool = False) -> None:
        if not self.has(base):
            self.fetch(base)
        with self._open() as repo:
            remote = self._access.to(self._source)
            remote.push(repo.object_store, branch, base, commit, create=create)

    def has(self, commit: str) -> bool:
        with self._open() as repo:
            return object_id(commit) in repo.object_store

    def lay_out(self, commit: str, folder: Path, like: tuple[str, Path] | None = None) -> None:
        """`like` is a commit and its folder, with which this one's may share files."""
        with self._open() as repo:
            objects, listing = repo.object_store, Listing(repo, object_id(commit))
            earlier = None
            if like and object_id(like[0]) in objects and not listing.attached:
                old, new = _commit(repo, like[0]).tree, _commit(repo, commit).tree
                earlier = trees.Earlier.of(objects, like[1], old, new)
            trees.lay_out(objects, Whole().add(repo, listing).files, folder, earlier)

    def record(self, folder: Path, parent: str | None, message: str) -> str:
        """Commit the folder's files. If they are the parent's own, return the parent."""
        with self._writing() as repo:
            base = _commit(repo, parent) if parent else None
            fixed = Listing(repo, base.id).attached if base else ()
            tree = trees.record(repo.object_store, folder, base.tree if base else None, fixed)
            return add_commit(repo, tree, base, message)

    def edit(self, parent: str, files: Mapping[str, bytes | None], message: str) -> str:
        """Commit new contents for some of the parent's files. None deletes one."""
        with self._writing() as repo:
            base = _commit(repo, parent)
            fixed = tuple(f"{os.fsdecode(path)}/" for path in Listing(repo, base.id).attached)
            own = {path: text for path, text in files.items() if not f"{path}/".startswith(fixed)}
            return add_commit(repo, trees.edit(repo.object_store, base.tree, own), base, message)

    def blend(self, ours: str, theirs: str, from_theirs: Callable[[str], bool]) -> str:
        """A commit like `ours`, but with the chosen paths as `theirs` has or lacks them."""
        with self._writing() as repo:
            base, other = _commit(repo, ours), _commit(repo, theirs)
            tree = trees.blend(repo.object_store, base.tree, other.tree, from_theirs)
            return add_commit(repo, tree, base, "Blend")

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """A commit that joins two lines of work begun at `base`, and the paths that conflict."""
        with self._writing() as repo:
            tree, conflicts = merges.merge(repo.object_store, *map(object_id, (base, ours, theirs)))
            merged = add_commit(repo, tree, _commit(repo, ours), "Merge", object_id(theirs))
            return merged, conflicts

    def squash(self, base: str, commit: str, message: str) -> str:
        with self._writing() as repo:
            return add_commit(repo, _commit(repo, commit).tree, _commit(repo, base), message)

    def descends_from(self, commit: str, ancestor: str) -> bool:
        """As far as the mirror's history goes."""
        seen, generation = set[ObjectID](), {object_id(commit)}
        with self._open() as repo:
            while generation and object_id(ancestor) not in generation:
                seen |= generation
                here = [sha.decode() for sha in generation if sha in repo.object_store]
                generation = {sha for each in here for sha in _commit(repo, each).parents} - seen
        return bool(generation)

    def history(self, commit: str, limit: int) -> list[str]:
        """The commit's first parents, nearest first, as far as the mirror has them."""
        found: list[str] = []
        with self._open() as repo:
            while len(found) < limit and (parents := _commit(repo, commit).parents):
                if parents[0] not in repo.object_store:
                    break
                found.append(commit := parents[0].decode())
        return found

    def holds(self, commit: str, path: str) -> bool:
        with self._open() as repo:
            return _find(repo, commit, path) is not None

    def read(self, commit: str, path: str) -> bytes | None:
        with self._open() as repo, suppress(KeyError):  # a submodule's commit is not here
            found = (id := _find(repo, commit, path)) and repo.object_store[id]
            return found.data if isinstance(found, Blob) else None
        return None

    def diff(self, old: str, new: str) -> str:
        text = io.BytesIO()
        with self._open() as repo:
            write_tree_diff(
                text, repo.object_store, _commit(repo, old).tree, _commit(repo, new).tree
            )
        return text.getvalue().decode(errors="backslashreplace")

    def changes(self, old: str, new: str) -> list[tuple[str | None, str | None]]:
        """Each changed file's old and new path. They differ where it was renamed."""
        with self._open() as repo:
            store = repo.object_store
            found = tree_changes(
                store,
                _commit(repo, old).tree,
                _commit(repo, new).tree,
                rename_detector=RenameDetector(store, rename_threshold=50),
            )
            return [
                (
                    os.fsdecode(change.old.path) if change.old and change.type != "copy" else None,
                    os.fsdecode(change.new.path) if change.new else None,
                )
                for change in found
            ]

    def changed_paths(self, old: str, new: str) -> list[str]:
        return sorted({path for pair in self.changes(old, new) for path in pair if path})

    def pack_since(self, base: str, commit: str) -> bytes:
        """The commit and those that lead to it from `base`, without what `base` has."""
        with self._open() as repo:
            ends = object_id(base), object_id(commit)
            return _pack(repo, merges.new_objects(repo.object_store, *ends))

    def pack(self, commit: str) -> tuple[bytes, bytes | None]:
        """The commit and its files without its history, and then its attachments, if any."""
        with self._open() as repo:
            listing = Listing(repo, object_id(commit))
            attached = Whole().add(repo, listing).objects
            return _pack(repo, listing.objects), _pack(repo, attached) if attached else None

    def unpack(self, pack: bytes, *, of_attachments: bool = False) -> None:
        with self._writing() as repo:
            restored = repo.object_store.add_thin_pack(io.BytesIO(pack).read, None)
            if of_attachments:
                attachments.index_large_files(repo, iter(restored))

    def _held(self, repo: Repo) -> Held:
        marks = (self.folder / "refs/heads").iterdir()
        recent = sorted(marks, key=lambda mark: mark.stat().st_mtime)[-RECENT_TIPS:]
        tips = [repo.refs[_fetched(mark.name)] for mark in recent]
        return Held(tips, frozenset(repo.get_shallow()))

    @contextmanager
    def _open(self) -> Iterator[Repo]:
        """Afresh each time, as threads cannot share one."""
        with Repo(build_once(self.folder, lambda folder: Repo.init_bare(folder).close())) as repo:
            try:
                yield repo
            except (KeyError, FileFormatException) as error:
                message = f"{self._source.url} gave a commit with a missing or bad object: {error}"
                raise Unavailable("tree", message) from None

    @contextmanager
    def _writing(self) -> Iterator[Repo]:
        """One writer at a time, who first clears up after any that was killed."""
        with self._open() as repo, locked(self.folder):
            if (unfinished := self.folder / "writing").exists():
                for leftover in [
                    *self.folder.rglob("*.lock"),
                    *self.folder.glob("objects/**/tmp*"),
                ]:
                    leftover.unlink()
            unfinished.touch()
            try:
                yield repo
            finally:
                unfinished.unlink()


def _fetched(name: str) -> Ref:
    """Marks a commit that came from the remote, and so one that it can be told we have."""
    return Ref(f"refs/heads/{name}".encode())


def _has_parents(repo: Repo, commit: ObjectID) -> bool:
    return all(parent in repo.object_store for parent in _commit(repo, commit.decode()).parents)


def _pack(repo: Repo, shas: Collection[ObjectID]) -> bytes:
    packed = io.BytesIO()
    packs.write(repo.object_store, shas, packed)
    return packed.getvalue()


def add_commit(
    repo: Repo, tree: ObjectID, parent: Commit | None, message: str, *merged: ObjectID
) -> str:
    if parent and parent.tree == tree and not merged:
        return parent.id.decode()
    commit = Commit()
    commit.tree, commit.parents = tree, [parent.id, *merged] if parent else []
    commit.author = commit.committer = AUTHOR
    # A draft has no time, so that the same files give the same commit.
    commit.author_time = commit.commit_time = int(time.time()) if parent else 0
    commit.author_timezone = commit.commit_timezone = 0
    commit.message = message.replace("\0", "").encode()
    repo.object_store.add_object(commit)
    return commit.id.decode()


def _find(repo: Repo, commit: str, path: str) -> ObjectID | None:
    with suppress(KeyError, NotTreeError, SubmoduleEncountered):
        tree = _commit(repo, commit).tree
        return tree_lookup_path(repo.object_store.__getitem__, tree, os.fsencode(path))[1]
    return None


def _commit(repo: Repo, commit: str) -> Commit:
    found = repo.object_store[object_id(commit)]
    assert isinstance(found, Commit)
    return found
