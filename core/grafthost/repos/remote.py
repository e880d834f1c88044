"""What Graft asks of a git remote, whichever way it is reached. Everything here blocks."""

import os
import re
import struct
import tempfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from dulwich.client import GitClient, InvalidWants
from dulwich.errors import (
    ApplyDeltaError,
    ChecksumMismatch,
    FileFormatException,
    GitProtocolError,
    NotGitRepository,
)
from dulwich.object_store import DiskObjectStore, ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.pack import UnresolvedDeltas
from dulwich.refs import Ref

from grafthost.common.addresses import Address
from grafthost.common.formats import suggest
from grafthost.errors import Conflict, Unavailable
from grafthost.repos import trees
from grafthost.repos.lfs import Pointer

BRANCH, TAG = "refs/heads/", "refs/tags/"
_PREFIXES = (BRANCH.encode(), TAG.encode())
COMMIT = re.compile(r"[0-9a-f]{7,40}")
# What dulwich raises when the other side does not speak git, or stops halfway.
_GARBLED = (
    *(GitProtocolError, FileFormatException, ChecksumMismatch, ApplyDeltaError, UnresolvedDeltas),
    *(InvalidWants, AssertionError, ValueError, KeyError, EOFError, struct.error, zlib.error),
)


class BranchMoved(Conflict):
    """The branch is no longer where a push expected it."""


class Held(NamedTuple):
    """History that need not be sent again."""

    tips: Sequence[ObjectID] = ()
    edge: frozenset[ObjectID] = frozenset()  # the commits whose parents are not held


class Remote(ABC):
    def __init__(self, url: str) -> None:
        self.url = url
        self.address = Address.of(url)

    @abstractmethod
    def _client(self, pushing: bool) -> AbstractContextManager[GitClient]: ...

    def large_files(
        self, pointers: Sequence[Pointer], endpoint: str | None = None
    ) -> Iterator[bytes]:
        """The content behind each LFS pointer, in order."""
        raise Unavailable("lfs", f"{self.address.scheme}:// cannot carry LFS files")

    def find_ref(self, ref: str | None) -> tuple[str, str | None]:
        """The object that a ref names now, and its branch if it is one."""
        ref = None if ref == "HEAD" else ref
        # Asking for one name spares a server with thousands of branches from listing them.
        refs, head = self._list([BRANCH + ref, TAG + ref, ref] if ref else ["HEAD"])
        if ref is None and "HEAD" in refs and head.startswith(BRANCH):
            return refs["HEAD"], head.removeprefix(BRANCH)
        if ref and (found := _look_up(ref, refs)):
            return found
        if ref and COMMIT.fullmatch(ref):
            return ref, None
        refs, _ = self._list([BRANCH, TAG])
        branches = [name.removeprefix(BRANCH) for name in refs if name.startswith(BRANCH)]
        if found := _look_up(ref or self._default_branch(head, branches), refs):
            return found
        tags = [name.removeprefix(TAG) for name in refs if name.startswith(TAG) and "^" not in name]
        advice = suggest(ref or "", branches + tags)
        raise Unavailable("ref", f"{self.url} has no branch or tag {ref!r}; {advice}")

    def fetch(
        self, objects: DiskObjectStore, name: str, held: Held, depth: int
    ) -> set[ObjectID] | None:
        """Fetch an object by its name, and return the commits at which its history was cut.

        None means that it took all history of every branch and tag to look for it.
        """
        # dulwich can lose the server's answer to a depth among its answers to what is held.
        cut = None if held.tips else depth
        if len(name) == 40 and (edge := self._fetch_one(objects, name, held, cut)) is not None:
            return edge

        def every_tip(tips: set[ObjectID]) -> list[ObjectID]:
            return [sha for sha in tips if held.edge or sha not in objects]

        self._download(objects, every_tip, Held(), None)
        return None

    def push(
        self, objects: DiskObjectStore, branch: str, base: str, commit: str, *, create: bool = False
    ) -> None:
        """Move the branch to `commit` from `base`, or with `create` from nothing, and no other."""
        ref, old, new = Ref(os.fsencode(BRANCH + branch)), object_id(base), object_id(commit)

        def swap(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            if create and refs.get(ref, new) != new:
                raise BranchMoved(f"{self.url} already has another branch named {branch}")
            if not create and refs.get(ref) not in (old, new):
                raise BranchMoved(
                    f"{branch} has moved on from {base[:10]} since the patch was staged"
                )
            return {ref: new}

        said = bytearray()
        with self._connection(pushing=True) as (client, path):
            result = client.send_pack(
                path,
                swap,
                lambda *_, **__: objects.generate_pack_data([old], [new], shallow={old}),
                progress=said.extend,
            )
        if refusal := (result.ref_status or {}).get(ref):
            why = self._quote(f"{refusal} {said.decode(errors='replace')}")
            raise Unavailable("push", f"{self.url} refused the push to {branch}: {why}")

    def check_push(self) -> None:
        """Begin a push and send nothing, which is when a server checks for write access."""
        with self._connection(pushing=True) as (client, path):
            client.send_pack(path, lambda refs: {}, lambda *_, **__: (0, iter(())))

    def _list(self, prefixes: list[str]) -> tuple[dict[str, str], str]:
        with self._connection() as (client, path):
            listing = client.get_refs(path, ref_prefix=list(map(os.fsencode, prefixes)))
        refs = {os.fsdecode(name): sha.decode() for name, sha in listing.refs.items() if sha}
        if not all(len(sha) == 40 and COMMIT.fullmatch(sha) for sha in refs.values()):
            raise Unavailable("format", f"{self.url} does not name its commits by SHA-1")
        return refs, os.fsdecode(listing.symrefs.get(Ref(b"HEAD"), b""))

    def _default_branch(self, head: str, branches: list[str]) -> str:
        if not branches:
            raise Unavailable("empty", f"{self.url} has no commits yet")
        # HEAD may name a branch that was never pushed.
        for name in (head.removeprefix(BRANCH), "main", "master"):
            if name in branches:
                return name
        if len(branches) == 1:
            return branches[0]
        raise Unavailable("ref", f"{self.url} has no default branch; {suggest('', branches)}")

    def _fetch_one(
        self, objects: DiskObjectStore, name: str, held: Held, depth: int | None
    ) -> set[ObjectID] | None:
        """None if the server hands out only what a ref points at, and none points at this."""
        offered = True

        def choose(tips: set[ObjectID]) -> list[ObjectID]:
            nonlocal offered
            offered = object_id(name) in tips
            return [object_id(name)]

        try:
            return self._download(objects, choose, held, depth)
        except Unavailable:
            if offered:
                raise
        return None

    def _download(
        self,
        objects: DiskObjectStore,
        choose: Callable[[set[ObjectID]], list[ObjectID]],
        held: Held,
        depth: int | None,
    ) -> set[ObjectID]:
        walker = ObjectStoreGraphWalker(
            held.tips, lambda _: [], set(held.edge) if held.tips else None
        )
        with self._connection() as (client, path), tempfile.TemporaryFile(dir=objects.path) as pack:

            def receive(data: bytes) -> int:
                trees.check_size(0, pack.tell())
                return pack.write(data)

            result = client.fetch_pack(
                path,
                lambda refs, depth=None: choose(_tips(refs)),
                walker,
                receive,
                depth=depth,
                ref_prefix=_PREFIXES,
            )
            if pack.tell():
                pack.seek(0)
                objects.add_thin_pack(pack.read, None)
        return result.new_shallow or set()

    @contextmanager
    def _connection(self, pushing: bool = False) -> Iterator[tuple[GitClient, bytes]]:
        try:
            with self._client(pushing) as client:
                yield client, os.fsencode(self.address.path)
        except NotGitRepository:
            raise Unavailable("not_found", f"there is no git repo at {self.url}") from None
        except (OSError, *_GARBLED) as error:
            raise Unavailable(
                "git", f"cannot reach {self.url}: {self._quote(str(error))}"
            ) from None

    def _quote(self, said: str) -> str:
        """The other side's words, made fit for a log."""
        return "".join(filter(str.isprintable, " ".join(said.split())))[:500]


def _look_up(ref: str, refs: dict[str, str]) -> tuple[str, str | None] | None:
    for name in (BRANCH + ref, TAG + ref, ref):
        if name in refs and name.startswith((BRANCH, TAG)):
            return refs[name], name.removeprefix(BRANCH) if name.startswith(BRANCH) else None
    return None


def _tips(refs: Mapping[Ref, ObjectID]) -> set[ObjectID]:
    return {
        sha
        for name, sha in refs.items()
        if name.startswith(_PREFIXES) and not name.endswith(b"^{}")
    }


def object_id(name: str) -> ObjectID:
    return ObjectID(name.encode())
