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
    while True:
        with _lock_of(path).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if _is_still(lock.fileno(), _lock_of(path)):  # its last holder may have deleted it
                yield
                return


def is_locked(path: Path) -> bool:
    with suppress(BlockingIOError), locked(path, wait=False):
        return False
    return True


def build_once(target: Path, build: Callable[[Path], object]) -> Path:
    """Lock, look again, build aside, rename: a folder that exists is whole."""
    if not touch(target):
        with locked(target):
            if not target.exists():
                # A new name each time, as a killed host's subprocess may still be writing.
                _remove_asides(target)
                aside = _aside(target)
                aside.mkdir()
                try:
                    build(aside)
                    os.utime(aside)
                    aside.rename(target)
                finally:
                    remove(aside)
    return target


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep any process from discarding the folder, which counts as used when it is let go."""
    with _opened(folder, fcntl.LOCK_SH) as descriptor:
        try:
            yield
        finally:
            os.utime(descriptor)


def touch(folder: Path) -> bool:
    """Mark the folder as used just now. False if it is not there."""
    with suppress(FileNotFoundError), held(folder):
        return True
    return False


def discard(folder: Path, unless_used_since: float) -> bool:
    """Delete a folder of `build_once`'s, unless it is locked, held or lately used."""
    with suppress(BlockingIOError, FileNotFoundError), locked(folder, wait=False):
        with _opened(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as descriptor:
            if os.fstat(descriptor).st_mtime >= unless_used_since:
                return False
            folder.rename(_aside(folder))
        _remove_asides(folder)
        _lock_of(folder).unlink()
        return True
    return False


def remove_leftovers(parent: Path) -> None:
    """Delete what failed and interrupted builds left among the folders of `parent`."""
    for lock in parent.glob("*.lock"):
        if not (target := lock.with_suffix("")).exists():
            with suppress(BlockingIOError), locked(target, wait=False):
                _remove_asides(target)
                lock.unlink()


def remove(folder: Path) -> None:
    """Delete a folder, whatever modes repo code left in it."""
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _opened(folder: Path, lock: int) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, lock)
        if not _is_still(descriptor, folder):
            raise FileNotFoundError(f"{folder} has been discarded")
        yield descriptor
    finally:
        os.close(descriptor)


def _is_still(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


def _lock_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def _aside(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial-{os.urandom(4).hex()}")


def _remove_asides(target: Path) -> None:
    for leftover in target.parent.glob(f"{target.name}.partial-*"):
        remove(leftover)
