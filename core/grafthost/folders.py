"""Folders that several processes share, and that a crash may interrupt."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def digest(*parts: object) -> str:
    canonical = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `path` against other threads and processes. Without `wait`, raise BlockingIOError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def is_locked(path: Path) -> bool:
    with suppress(BlockingIOError), locked(path, wait=False):
        return False
    return True


def build_once(target: Path, build: Callable[[Path], object]) -> Path:
    """Lock, look again, build aside, rename: a folder that exists is whole."""
    if not target.exists():
        with locked(target):
            if not target.exists():
                # A new name each time, as a killed host's subprocess may still be writing.
                for leftover in target.parent.glob(f"{target.name}.partial-*"):
                    remove(leftover)
                aside = target.with_name(f"{target.name}.partial-{os.urandom(4).hex()}")
                aside.mkdir()
                try:
                    build(aside)
                    aside.rename(target)
                finally:
                    remove(aside)
    return target


def remove(folder: Path) -> None:
    """Delete a folder, whatever modes repo code left in it."""
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
