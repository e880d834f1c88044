"""Keeps each agent's `host.data_dir` in PostgreSQL, so that every host has it.

It is fetched before a run and stored after. The agent may be changing the folder meanwhile, so
no link in it is ever followed.
"""

import asyncio
import json
import os
import secrets
import stat
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sqlmodel import Session, col, select

from grafthost.common import folders
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, DataFile

MAX_FILE_MB = 64
_DRAFT = ".graft-fetching"
Stamp = list[int] | None  # changes whenever a file does; None for no file


class Synced(NamedTuple):
    version: int
    stamp: Stamp


_UNKNOWN = Synced(0, None)


class DataFolders:
    def __init__(self, ledger: Ledger, root: Path) -> None:
        self._ledger = ledger
        self._root = root
        self._users: Counter[str] = Counter()

    @asynccontextmanager
    async def used(self, agent_id: str) -> AsyncIterator[list[str]]:
        """The list is filled with what the agent's author should know."""
        if self._ledger.is_sqlite:
            yield []
            return
        self._users[agent_id] += 1
        try:
            notes = await asyncio.to_thread(self._fetch, agent_id, self._users[agent_id] == 1)
            yield notes
            notes += await self.store(agent_id)
        finally:
            self._users -= Counter([agent_id])

    async def store(self, agent_id: str) -> list[str]:
        return [] if self._ledger.is_sqlite else await asyncio.to_thread(self._store, agent_id)

    def _fetch(self, agent_id: str, is_alone: bool) -> list[str]:
        with _opened(self._root / agent_id) as copy, Session(self._ledger.writer) as session:
            if is_alone:  # so no run has deleted what is missing
                copy.forget_missing()
            copy.catch_up(session)
        return copy.notes

    def _store(self, agent_id: str) -> list[str]:
        with _opened(self._root / agent_id) as copy:
            if copy.changed():
                with Session(self._ledger.writer) as session, session.begin():
                    session.get(Agent, agent_id, with_for_update=True)
                    copy.catch_up(session)
                    copy.save(session)
        return copy.notes


@dataclass
class _Copy:
    """One agent's folder on this disk, and how each file stood when it matched the database."""

    folder: Path
    version: int = 0
    files: dict[str, Synced] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def changed(self) -> list[str]:
        present = dict(_walk(self.folder))
        paths = sorted(present.keys() | self.files.keys())
        return [path for path in paths if present.get(path) != self.files.get(path, _UNKNOWN).stamp]

    def forget_missing(self) -> None:
        for path in self.files.keys() - dict(_walk(self.folder)).keys():
            self.version = min(self.version, self.files.pop(path).version - 1)

    def catch_up(self, session: Session) -> None:
        """The database wins: a host that died or froze must not undo what others did since."""
        agent_id = self.folder.name
        newer = select(DataFile.path, DataFile.version).where(
            DataFile.agent_id == agent_id, DataFile.version > self.version
        )
        for raw, version in session.exec(newer.order_by(col(DataFile.version))).all():
            if self.files.get(os.fsdecode(raw), _UNKNOWN).version != version:
                with suppress(NotADirectoryError, IsADirectoryError):  # a link or folder is there
                    self._take(session.get_one(DataFile, (agent_id, raw)))
            self.version = version

    def save(self, session: Session) -> None:
        self.version += 1
        for path in self.changed():
            stamp, mode, content = _read(self.folder, path)
            if content and len(content) > MAX_FILE_MB << 20:
                self.notes.append(f"{path!a} is over {MAX_FILE_MB} MB, so only this host has it")
                continue
            key: dict[str, Any] = {"agent_id": self.folder.name, "path": os.fsencode(path)}
            session.merge(DataFile(**key, version=self.version, mode=mode, content=content))
            session.flush()
            self._note(path, self.version, stamp)

    def _take(self, file: DataFile) -> None:
        path = os.fsdecode(file.path)
        with (
            suppress(FileNotFoundError),
            _place(self.folder, path, make=file.content is not None) as at,
        ):
            is_changed = _stamp(at) not in (None, self.files.get(path, _UNKNOWN).stamp)
            if is_changed and _read(self.folder, path)[2] != file.content:
                aside = f"{at.name[:200]}.conflict-{secrets.token_hex(3)}"
                os.rename(at.name, aside, src_dir_fd=at.parent, dst_dir_fd=at.parent)
                self.notes.append(f"another host changed {path!a} first; this host's is {aside!a}")
            self._note(path, file.version, _write(at, file))

    def _note(self, path: str, version: int, stamp: Stamp) -> None:
        if stamp:
            self.files[path] = Synced(version, stamp)
        else:
            self.files.pop(path, None)


class _Place(NamedTuple):
    parent: int  # a descriptor
    name: str


@contextmanager
def _opened(folder: Path) -> Iterator[_Copy]:
    file = folder.with_suffix(".synced")
    with folders.locked(folder):
        folder.mkdir(exist_ok=True)
        version, files = json.loads(before := file.read_text() if file.exists() else "[0, {}]")
        yield (
            copy := _Copy(folder, version, {path: Synced(*each) for path, each in files.items()})
        )
        if (after := json.dumps([copy.version, copy.files])) != before:
            draft = file.with_suffix(".new")
            draft.write_text(after)
            draft.rename(file)


@contextmanager
def _place(folder: Path, path: str, *, make: bool = True) -> Iterator[_Place]:
    *parents, name = path.split("/")
    with ExitStack() as stack:
        stack.callback(os.close, parent := os.open(folder, os.O_DIRECTORY))
        for each in parents:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(each, dir_fd=parent)
                    _hand_over(_Place(parent, each))
            inner = os.open(each, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            stack.callback(os.close, parent := inner)
        yield _Place(parent, name)


def _walk(folder: Path) -> Iterator[tuple[str, Stamp]]:
    for parent, _, names, descriptor in os.fwalk(folder):
        for name in names:
            if name != _DRAFT and (stamp := _stamp(_Place(descriptor, name))):
                yield str(Path(parent, name).relative_to(folder)), stamp


def _stamp(at: _Place) -> Stamp:
    try:
        found = os.stat(at.name, dir_fd=at.parent, follow_symlinks=False)
    except FileNotFoundError:
        return None
    return [found.st_ino, found.st_ctime_ns, found.st_size] if stat.S_ISREG(found.st_mode) else None


def _read(folder: Path, path: str) -> tuple[Stamp, int, bytes | None]:
    with suppress(FileNotFoundError, NotADirectoryError), _place(folder, path, make=False) as at:
        if stamp := _stamp(at):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(at.name, flags, dir_fd=at.parent), "rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o777
                return stamp, mode, file.read((MAX_FILE_MB << 20) + 1)
    return None, 0, None


def _write(at: _Place, file: DataFile) -> Stamp:
    with suppress(FileNotFoundError):
        os.unlink(at.name if file.content is None else _DRAFT, dir_fd=at.parent)
    if file.content is not None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(_DRAFT, flags, file.mode, dir_fd=at.parent), "wb") as draft:
            draft.write(file.content)
        _hand_over(at._replace(name=_DRAFT))
        os.rename(_DRAFT, at.name, src_dir_fd=at.parent, dst_dir_fd=at.parent)
    return _stamp(at)


def _hand_over(at: _Place) -> None:
    """A host that is root runs containers as another user, who owns the folder."""
    os.chown(at.name, os.fstat(at.parent).st_uid, -1, dir_fd=at.parent, follow_symlinks=False)
