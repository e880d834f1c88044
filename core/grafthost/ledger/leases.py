"""A lock that all hosts share, for work too slow to do in a transaction."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, delete, update

from grafthost.common.concurrency import Background
from grafthost.common.outages import insist
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Lease, now

SECONDS = 10
POLL_SECONDS = 0.2


@asynccontextmanager
async def lease(ledger: Ledger, name: str) -> AsyncIterator[None]:
    """Waits its turn. A host that is dead or frozen loses it, so writes need their own fence."""
    holder, renewing = secrets.token_hex(8), Background()

    async def renew() -> None:
        while True:
            await asyncio.sleep(SECONDS / 4)
            await insist(lambda: ledger.write(_renew, name, holder))

    while not await ledger.write(_take, name, holder):
        await asyncio.sleep(POLL_SECONDS)
    renewing.start(renew())
    try:
        yield
    finally:
        await renewing.finish()
        await ledger.write(_release, name, holder)


def _take(session: Session, name: str, holder: str) -> bool:
    session.exec(delete(Lease).where(col(Lease.name) == name, col(Lease.until) < now()))
    try:
        with session.begin_nested():
            session.add(Lease(name=name, holder=holder, until=now() + timedelta(seconds=SECONDS)))
    except IntegrityError:
        return False
    return True


def _renew(session: Session, name: str, holder: str) -> None:
    held = update(Lease).filter_by(name=name, holder=holder)
    session.exec(held.values(until=now() + timedelta(seconds=SECONDS)))


def _release(session: Session, name: str, holder: str) -> None:
    session.exec(delete(Lease).filter_by(name=name, holder=holder))
