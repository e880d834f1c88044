"""Keeps every host's log in the ledger for a while, a second's worth at a time."""

import asyncio
import logging
import socket
import time
from collections import deque
from typing import Any

from sqlmodel import Session, col, delete, func, insert, select

from grafthost.ledger.database import Ledger
from grafthost.ledger.tables.signals import LogLine
from grafthost.settings.signals import LogSettings
from grafthost.signals import logs

MAX_UNSTORED = 10_000
_TURN = int.from_bytes(b"graftlog", signed=True)  # PostgreSQL's advisory locks have numbers


class Logbook(logging.Handler):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self._host = socket.gethostname()
        self._unstored: deque[dict[str, Any]] = deque(maxlen=MAX_UNSTORED)
        self._storing = asyncio.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        self._unstored.append(logs.fields(record))

    async def store(self) -> None:
        async with self._storing:
            lines = [self._unstored.popleft() for _ in range(len(self._unstored))]
            try:
                if len(lines) > 0 and await self._ledger.jot(self._append, lines):
                    lines = []
            except asyncio.CancelledError:
                lines = []  # its thread goes on, and stores them
                raise
            finally:
                self._unstored.extendleft(reversed(lines))

    def _append(self, session: Session, lines: list[dict[str, Any]]) -> bool:
        """Hosts take turns, so that no line ever appears behind a follower's cursor."""
        turn = select(func.pg_try_advisory_xact_lock(_TURN))
        if not (self._ledger.is_sqlite or session.exec(turn).one()):
            return False
        first = max(_newest(session) + 1, time.time_ns() // 1000)
        rows = [
            {name: _encodable(value) for name, value in line.items()}
            | {"id": id, "host": self._host}
            for id, line in enumerate(lines, first)
        ]
        session.connection().execute(insert(LogLine), rows)
        return True


def read(
    session: Session, /, limit: int, after: int | None, **filters: str | None
) -> tuple[list[LogLine], int]:
    """The lines after a cursor, or else the last ones. Oldest first, and with the next cursor."""
    newest, id = _newest(session), col(LogLine.id)
    wanted = {name: value for name, value in filters.items() if value}
    query = select(LogLine).filter_by(**wanted).where(id <= newest).limit(limit)
    if after is None:
        return list(session.exec(query.order_by(id.desc())))[::-1], newest
    lines = list(session.exec(query.where(id > after).order_by(id)))
    return lines, lines[-1].id if len(lines) == limit else max(newest, after)


def forget_old(session: Session, settings: LogSettings) -> None:
    id = col(LogLine.id)
    surplus = select(id).order_by(id.desc()).offset(settings.keep_lines).limit(1)
    expired = int(max(time.time() - settings.keep_days * 86_400, 0) * 1e6)
    session.exec(delete(LogLine).where(id <= max(expired, session.exec(surplus).first() or 0)))


def _newest(session: Session) -> int:
    return session.exec(select(func.max(LogLine.id))).one() or 0


def _encodable(value: Any) -> Any:
    """Half of a surrogate pair would have the whole batch refused, for ever."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
