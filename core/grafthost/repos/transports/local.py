"""A repo on the host's own disk."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dulwich.client import GitClient, LocalGitClient, SubprocessGitClient
from dulwich.errors import NotGitRepository
from dulwich.object_store import BaseObjectStore, DiskObjectStore
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, Tag, Tree
from dulwich.repo import Repo

from grafthost.errors import Unavailable
from grafthost.repos import packs
from grafthost.repos.lfs import Pointer
from grafthost.repos.remote import Held, Remote


class LocalRemote(Remote):
    def fetch(self, objects: DiskObjectStore, name: str, held: Held, depth: int) -> set[ObjectID]:
        """dulwich's own local fetch would walk all history, and then copy much of it again."""
        with self._connection(), Repo(self.url) as repo:
            origin = repo.object_store
            tips = list(origin.iter_prefix(name.encode()))
            try:
                if new := _lacking(objects, origin, _recent(origin, tips, held, depth)):
                    packs.copy(origin, new, objects)
            except KeyError:
                advice = "if it is a partial clone, add it by the URL that it was cloned from"
                raise Unavailable("tree", f"{self.url} lacks some objects; {advice}") from None
        return set()

    def large_files(
        self, pointers: Sequence[Pointer], endpoint: str | None = None
    ) -> Iterator[bytes]:
        for oid, size in pointers:
            try:
                with Repo(self.url) as repo:
                    file = Path(repo.commondir(), "lfs/objects", oid[:2], oid[2:4], oid)
                with file.open("rb") as content:
                    yield content.read(size + 1)
            except (OSError, NotGitRepository):
                advice = "run `git lfs fetch` there"
                raise Unavailable("lfs", f"{self.url} does not hold it: {advice}") from None

    def check_push(self) -> None:
        super().check_push()
        with Repo(self.url) as repo:
            if not os.access(repo.object_store.path, os.W_OK):
                raise Unavailable("push", f"the host's user cannot write to {self.url}")

    @contextmanager
    def _client(self, pushing: bool) -> Iterator[GitClient]:
        yield self._pusher() if pushing else LocalGitClient()

    def _pusher(self) -> GitClient:
        """dulwich alone would skip the repo's hooks, and move a branch from under its checkout."""
        if git := shutil.which("git"):
            through_git = SubprocessGitClient()
            through_git.git_command = [git, "-c", "receive.denyCurrentBranch=updateInstead"]
            return through_git
        with Repo(self.url) as repo:
            hooks = [hook for hook in Path(repo.controldir()).glob("hooks/*") if not hook.suffix]
            if hooks or not repo.bare:
                message = f"install git to push to {self.url}: it has hooks or a checkout"
                raise Unavailable("push", message)
        return LocalGitClient()


def _recent(origin: BaseObjectStore, tips: list[ObjectID], held: Held, depth: int) -> set[ObjectID]:
    """The tips and their nearest ancestors, as far as the origin has them."""
    found, generation = set(tips), set(tips)
    for _ in range(depth - 1):
        commits = (origin[sha] for sha in generation.difference(held.tips))
        parents = {sha for each in commits if isinstance(each, Commit) for sha in each.parents}
        generation = {sha for sha in parents - found if sha in origin}
        found |= generation
    return found


def _lacking(
    mirror: BaseObjectStore, origin: BaseObjectStore, roots: set[ObjectID]
) -> set[ObjectID]:
    """The objects that the roots need, short of their parents, and that the mirror lacks."""
    seen, new = set(roots), set()
    waiting = [(sha, True) for sha in roots]
    while waiting:
        sha, has_parts = waiting.pop()
        if sha in mirror:
            continue
        new.add(sha)
        match origin[sha] if has_parts else None:
            case Commit(tree=part) | Tag(object=(_, part)):
                parts = [(part, True)]
            case Tree() as tree:
                parts = [
                    (entry.sha, stat.S_ISDIR(entry.mode))
                    for entry in tree.iteritems(name_order=True)
                    if entry.sha not in seen and not S_ISGITLINK(entry.mode)
                ]
            case _:
                parts = []
        seen.update(sha for sha, _ in parts)
        waiting += parts
    return new
