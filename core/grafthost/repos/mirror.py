"""The host's bare copy of one remote. Everything here blocks."""

import io
import os
import time
from contextlib import suppress
from pathlib import Path

from dulwich.diff_tree import RenameDetector, tree_changes
from dulwich.object_store import peel_sha
from dulwich.objects import S_ISGITLINK, Commit, ObjectID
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
            commit = Commit()
            commit.tree = trees.record(repo.object_store, folder, base.tree if base else None)
            if base and base.tree == commit.tree:
                return base.id.decode()
            commit.parents = [base.id] if base else []
            commit.author = commit.committer = AUTHOR
            # A draft has no time, so that the same files give the same commit.
            commit.author_time = commit.commit_time = int(time.time()) if base else 0
            commit.author_timezone = commit.commit_timezone = 0
            commit.message = message.replace("\0", "").encode()
            repo.object_store.add_object(commit)
            return commit.id.decode()

    def parent(self, commit: str) -> str | None:
        with self._open() as repo:
            return next((parent.decode() for parent in _commit(repo, commit).parents), None)

    def diff(self, old: str, new: str) -> str:
        text = io.BytesIO()
        with self._open() as repo:
            write_tree_diff(text, repo.object_store, _commit(repo, old).tree, _commit(repo, new).tree)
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
            write_pack_objects(packed.write, objects, repo.object_format, deltify=False)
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


def _commit(repo: Repo, commit: str) -> Commit:
    found = repo.object_store[ObjectID(commit.encode())]
    assert isinstance(found, Commit)
    return found
