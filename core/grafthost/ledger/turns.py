"""Runs of one thread take turns, so that each sees what the last remembered.

One that is in line has no workflow and no slot. One that waits for a person leaves the line.
"""

import zlib

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select

from grafthost.ledger import locks
from grafthost.ledger.tables import Run, RunStatus

_OTHERS = (
    Run.thread == bindparam("its_thread"),
    col(Run.status).in_((RunStatus.QUEUED, RunStatus.RUNNING)),
    Run.id != bindparam("its_id"),
)
_LAST_PLACE = select(func.max(Run.place)).where(*_OTHERS)
_FIRST = select(Run).where(*_OTHERS).order_by(col(Run.place)).limit(1)


def line_up(session: Session, run: Run) -> None:
    if run.thread:
        last = session.connection().scalar(_LAST_PLACE, hold_line(session, run))
        run.place = 0 if last is None else last + 1


def pass_on(session: Session, run: Run) -> list[Run]:
    """The run whose turn has come, now that this one has left the line."""
    if not run.thread:
        return []
    first = session.exec(_FIRST, params=hold_line(session, run)).first()
    if first is None or not first.place:
        return []
    first.place = 0
    return [first]


def hold_line(session: Session, run: Run) -> dict[str, str | None]:
    session.flush()
    locks.hold(session.connection(), zlib.crc32(str(run.thread).encode()))
    return {"its_thread": run.thread, "its_id": run.id}
