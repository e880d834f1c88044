"""Talks to a git remote. Everything here blocks."""

import functools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dulwich import client as transport
from dulwich.errors import FileFormatException, GitProtocolError, NotGitRepository
from dulwich.objects import ObjectID
from dulwich.refs import Ref
from dulwich.repo import Repo

from grafthost.errors import Conflict, Unavailable
from grafthost.formats import suggest

TIMEOUT_SECONDS = 20
BRANCH, TAG = "refs/heads/", "refs/tags/"
_PREFIXES = (BRANCH.encode(), TAG.encode())
COMMIT = re.compile(r"[0-9a-f]{7,40}")


class BranchMoved(Conflict):
    """The branch is no longer where a push expected it."""


def find_ref(url: str, ref: str | None) -> tuple[str, str | None]:
    """The object that a ref names now, and its branch if it is one."""
    with _connection(url) as (client, path):
        listing = client.get_refs(path, ref_prefix=[b"HEAD", *_PREFIXES])
    refs = {os.fsdecode(name): sha.decode() for name, sha in listing.refs.items() if sha}
    branches = [name.removeprefix(BRANCH) for name in refs if name.startswith(BRANCH)]
    if ref is None or ref == "HEAD":
        ref = _default_branch(url, os.fsdecode(listing.symrefs.get(Ref(b"HEAD"), b"")), branches)
    for name in (BRANCH + ref, TAG + ref, ref):
        if name in refs:
            return refs[name], name.removeprefix(BRANCH) if name.startswith(BRANCH) else None
    if COMMIT.fullmatch(ref):
        return ref, None
    tags = [name.removeprefix(TAG) for name in refs if name.startswith(TAG) and "^" not in name]
    raise Unavailable("ref", f"{url} has no branch or tag {ref!r}; {suggest(ref, branches + tags)}")


def fetch(url: str, mirror: Repo, wanted: str) -> None:
    """Fetch one ref's tip, or every branch and tag if none points at it."""

    def choose(refs: Any, depth: int | None = None) -> list[ObjectID]:
        offered = {
            sha for name, sha in refs.items() if name.startswith(_PREFIXES) and b"^" not in name
        }
        return list(offered & {wanted.encode()} or offered)

    with _connection(url) as (client, path):
        client.fetch(path, mirror, determine_wants=choose)


def push(url: str, mirror: Repo, branch: str, base: str, commit: str) -> None:
    """Move the branch from `base` to `commit`, and from nowhere else."""
    ref = Ref(os.fsencode(BRANCH + branch))

    def swap(refs: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
        if refs.get(ref) not in (base.encode(), commit.encode()):
            raise BranchMoved(f"{branch} has moved on from {base[:10]} since the patch was staged")
        return {ref: ObjectID(commit.encode())}

    with _connection(url) as (client, path):
        if isinstance(client, transport.LocalGitClient):
            client = _local_pusher(url, client)
        result = client.send_pack(path, swap, mirror.generate_pack_data)  # type: ignore[arg-type]
    if refusal := (result.ref_status or {}).get(ref):
        raise Unavailable("push", f"{url} refused the push to {branch}: {refusal}")


def _default_branch(url: str, head: str, branches: list[str]) -> str:
    if not branches:
        raise Unavailable("empty", f"{url} has no commits yet")
    # HEAD may name a branch that was never pushed.
    for name in (head.removeprefix(BRANCH), "main", "master"):
        if name in branches:
            return name
    if len(branches) == 1:
        return branches[0]
    raise Unavailable("ref", f"{url} has no default branch; {suggest('', branches)}")


def _local_pusher(url: str, direct: transport.GitClient) -> transport.GitClient:
    """dulwich alone would skip the repo's hooks, and move a branch from under its checkout."""
    if git := shutil.which("git"):
        through_git = transport.SubprocessGitClient()
        through_git.git_command = [git, "-c", "receive.denyCurrentBranch=updateInstead"]
        return through_git
    with Repo(url) as repo:
        hooks = [hook for hook in Path(repo.controldir()).glob("hooks/*") if not hook.suffix]
        if hooks or not repo.bare:
            raise Unavailable("push", f"install git to push to {url}: it has hooks or a checkout")
    return direct


@functools.lru_cache(maxsize=256)
def _connection_pool(url: str) -> Any:
    return transport.default_urllib3_manager(None, base_url=url, timeout=TIMEOUT_SECONDS)


@contextmanager
def _connection(url: str) -> Iterator[tuple[transport.GitClient, bytes]]:
    try:
        if url.startswith("/"):
            yield transport.LocalGitClient(), os.fsencode(url)
            return
        client, path = transport.get_transport_and_path(
            url,
            quiet=True,
            timeout=TIMEOUT_SECONDS,
            pool_manager=_connection_pool(url) if url.startswith("http") else None,
            ssh_command=f"ssh -o BatchMode=yes -o ConnectTimeout={TIMEOUT_SECONDS}",
        )
        yield client, path.encode()
    except NotGitRepository:
        raise Unavailable("not_found", f"there is no git repo at {url}") from None
    except transport.HTTPUnauthorized:
        raise Unavailable("credentials", f"{url} asks for credentials, or rejects them") from None
    except (GitProtocolError, FileFormatException, OSError) as error:
        raise Unavailable("git", f"cannot reach {url}: {error}") from None
