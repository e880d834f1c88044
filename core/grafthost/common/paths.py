"""Where Graft keeps its state, and where its own files are."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs

SERVER = "server"


def home() -> Path:
    chosen = os.environ.get("GRAFT_HOME") or platformdirs.user_data_dir("graft")
    return Path(chosen).expanduser().resolve()


def calling_card(home: Path) -> Path:
    """Where a running host leaves its URL and a token, for commands on the same machine."""
    return workspace(home) / "host.json"


def login(home: Path) -> Path:
    """Where `graft login` keeps the URL of a host elsewhere, and a token for it."""
    return home / "login.json"


def workspace(home: Path, owner: str = SERVER) -> Path:
    """A process's temporary files. It holds this folder's lock for as long as it lives."""
    return home / "work" / owner


def bundled(name: str) -> Path:
    """A top-level folder of the project: inside the wheel, or beside `core` in a checkout."""
    package = Path(__file__).parents[1]
    packed = package / "_bundled" / name
    return packed if packed.is_dir() else package.parents[1] / name


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that only its owner can ever read, and that appears whole or not at all."""
    descriptor, draft = tempfile.mkstemp(prefix=f"{path.name}.partial-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
