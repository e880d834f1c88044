"""The host's bare copy of one remote. Everything here blocks."""

import io
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from dulwich.diff_tree import RenameDetector, tree_changes
from dulwich.errors import NotTreeError
from dulwich.graph import can_fast_forward
from dulwich.object_store import peel_sha, tree_lookup_path
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, SubmoduleEncountered
from dulwich.pack import write_pack_objects
from dulwich.patch import write_tree_diff
from dulwich.refs import Ref
from dulwich.repo import Repo

from grafthost.errors import Unavailable
from grafthost.folders import build_once, digest, locked
from grafthost.repos import remote, trees

AUTHOR = b"Graft <graft@localhost>"


class Mirror:
    def __init__(self, mirrors: Path, url: str) -> None:
        self.url = url
        self.folder = mirrors / digest(url)[:32]

    def fetch(self, name: str) -> str:
        """The commit that an object's name leads to, fetched with its history if it is new."""
        with self._open() as repo, locked(self.folder):
            if _fetched(name) not in repo.refs:
                remote.fetch(self.url, repo, name)
                matches = list(repo.object_store.iter_prefix(name.encode()))
                commit = peel_sha(repo.object_store, matches[0])[1] if len(matches) == 1 else None
                if not isinstance(commit, Commit):
                    raise Unavailable("ref", f"{self.url} has no branch, tag or commit {name!r}")
                # We hold the lock, so any lock file of git's own is from a killed process.
                with suppress(FileNotFoundError):
                    Path(self.folder, f"{os.fsdecode(_fetched(name))}.lock").unlink()
                repo.refs[_fetched(name)] = commit.id
            return repo.refs[_fetched(name)].decode()

    def push(self, branch: str, base: str, commit: str) -> None:
        self.fetch(base)
        with self._open() as repo:
            remote.push(self.url, repo, branch, base, commit)

    def has(self, commit: str) -> bool:
        with self._open() as repo:
            return ObjectID(commit.encode()) in repo.object_store

    def lay_out(self, commit: str, folder: Path) -> None:
        with self._open() as repo:
            trees.lay_out(repo.object_store, _commit(repo, commit).tree, folder)

    def record(self, folder: Path, parent: str | None, message: str) -> str:
        """Commit the folder's files. If they are the parent's own, return the parent."""
        with self._open() as repo, locked(self.folder):
            base = _commit(repo, parent) if parent else None
            tree = trees.record(repo.object_store, folder, base.tree if base else None)
            return add_commit(repo, tree, base, message)

    def edit(self, parent: str, files: Mapping[str, bytes], message: str) -> str:
        """Commit new contents for some of the parent's files."""
        with self._open() as repo, locked(self.folder):
            base = _commit(repo, parent)
            return add_commit(repo, trees.edit(repo.object_store, base.tree, files), base, message)

    def blend(self, ours: str, theirs: str, from_theirs: Callable[[str], bool]) -> str:
        """A commit like `ours`, but with the chosen paths as `theirs` has or lacks them."""
        with self._open() as repo, locked(self.folder):
            base, other = _commit(repo, ours), _commit(repo, theirs)
            tree = trees.blend(repo.object_store, base.tree, other.tree, from_theirs)
            return add_commit(repo, tree, base, "Blend")

    def descends_from(self, commit: str, ancestor: str) -> bool:
        with self._open() as repo:
            return can_fast_forward(repo, _commit(repo, ancestor).id, _commit(repo, commit).id)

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
        with self._open() as repo, suppress(KeyError, NotTreeError, SubmoduleEncountered):
            tree = _commit(repo, commit).tree
            return bool(tree_lookup_path(repo.object_store.__getitem__, tree, os.fsencode(path)))
        return False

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

    def pack(self, commit: str) -> bytes:
        """The commit and its files, without its history."""
        packed = io.BytesIO()
        with self._open() as repo:
            tip = _commit(repo, commit)
            files = trees.entries(repo.object_store, tip.tree)
            shas = dict.fromkeys(entry.sha for entry in files if not S_ISGITLINK(entry.mode))
            objects = [tip, *(repo.object_store[sha] for sha in shas)]
            write_pack_objects(packed, objects, repo.object_format, deltify=False)
        return packed.getvalue()

    def unpack(self, pack: bytes) -> None:
        with self._open() as repo, locked(self.folder):
            repo.object_store.add_thin_pack(io.BytesIO(pack).read, None)

    def _open(self) -> Repo:
        """Afresh each time, as threads cannot share one."""
        return Repo(build_once(self.folder, lambda folder: Repo.init_bare(folder).close()))


def _fetched(name: str) -> Ref:
    """Marks history that is here in full. A branch, since those are what a fetch says it has."""
    return Ref(f"refs/heads/{name}".encode())


def add_commit(repo: Repo, tree: ObjectID, parent: Commit | None, message: str) -> str:
    if parent and parent.tree == tree:
        return parent.id.decode()
    commit = Commit()
    commit.tree, commit.parents = tree, [parent.id] if parent else []
    commit.author = commit.committer = AUTHOR
    # A draft has no time, so that the same files give the same commit.
    commit.author_time = commit.commit_time = int(time.time()) if parent else 0
    commit.author_timezone = commit.commit_timezone = 0
    commit.message = message.replace("\0", "").encode()
    repo.object_store.add_object(commit)
    return commit.id.decode()


def _commit(repo: Repo, commit: str) -> Commit:
    found = repo.object_store[ObjectID(commit.encode())]
    assert isinstance(found, Commit)
    return found
