"""Each process's own folder in the home, which it keeps locked for as long as it lives."""

import itertools
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from grafthost.common import folders, paths
from grafthost.errors import Conflict

_NAME_FILE = "executor"


class Workspace(NamedTuple):
    folder: Path
    executor: str  # names the process to the others, and is new at each start
    predecessor: str | None  # which died here


@contextmanager
def occupied(home: Path, *, serving: bool, may_share: bool) -> Iterator[Workspace]:
    unique = secrets.token_hex(4)
    others = (f"{paths.SERVER}-{n}" for n in itertools.count(2)) if may_share else ()
    names = itertools.chain([paths.SERVER], others) if serving else [f"command-{unique}"]
    with ExitStack() as stack:
        for name in names:
            with suppress(BlockingIOError):
                stack.enter_context(
                    folders.locked(folder := paths.workspace(home, name), wait=False)
                )
                break
        else:
            raise Conflict(f"a host is already serving {home}; several need PostgreSQL")
        workspace = Workspace(folder, f"{socket.gethostname()}-{unique}", _occupant(folder))
        folders.remove(folder)
        folder.mkdir()
        (folder / _NAME_FILE).write_text(workspace.executor)
        try:
            yield workspace
        finally:
            _forget(folder)


def abandoned(own: Workspace) -> Iterator[str]:
    """The commands that died in this home. Each one's folder goes once it is dealt with."""
    for lock in own.folder.parent.glob("command-*.lock"):
        folder = lock.with_suffix("")
        with suppress(BlockingIOError), folders.locked(folder, wait=False):
            if executor := _occupant(folder):
                yield executor
            _forget(folder)


def _occupant(folder: Path) -> str | None:
    file = folder / _NAME_FILE
    return file.read_text() if file.exists() else None


def _forget(folder: Path) -> None:
    folders.remove(folder)
    folder.with_suffix(".lock").unlink(missing_ok=True)
