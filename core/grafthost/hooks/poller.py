"""Asks the sources that cannot call. Every host may do so at once, and each poll is one host's."""

import asyncio
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, select, update

from grafthost.common.concurrency import Background
from grafthost.errors import GraftError, Unavailable
from grafthost.hooks.endpoints import Endpoints, Opened
from grafthost.hooks.intake import Intake, Taken
from grafthost.hooks.refusals import Refusals
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import now
from grafthost.ledger.tables.hooks import Poll
from grafthost.triggers.source import Found, PolledSource

AT_ONCE = 3  # IMAP waits in threads that the ledger needs too
SECONDS = 100
CLAIM = timedelta(minutes=2)  # after which a host is taken to have died while polling
_DUE = select(Poll.hook_id).where(
    Poll.due_at <= bindparam("now"), Poll.claimed_until <= bindparam("now")
)


class Poller:
    def __init__(
        self, ledger: Ledger, endpoints: Endpoints, intake: Intake, refusals: Refusals
    ) -> None:
        self._ledger = ledger
        self._endpoints = endpoints
        self._intake = intake
        self._refusals = refusals
        self._under_way: set[str] = set()
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._background = Background()

    async def poll_due(self) -> None:
        for id in set(await self._ledger.look_up(_due)) - self._under_way:
            self._under_way.add(id)
            self._background.start(self._poll_if_due(id))

    async def poll_now(self, hook: Opened) -> Taken:
        """For a person, who waits for any poll that is under way."""
        while True:
            await self._ledger.write(hasten, hook.row.id)
            if (taken := await self._poll(hook)) is not None:
                return taken
            await asyncio.sleep(0.25)
            hook = await self._endpoints.find(hook.row.id)

    async def close(self) -> None:
        await self._background.finish()

    async def _poll_if_due(self, id: str) -> None:
        try:
            async with self._turns:
                await self._poll(await self._endpoints.find(id))
        finally:
            self._under_way.discard(id)

    async def _poll(self, hook: Opened) -> Taken | None:
        pause = timedelta(seconds=hook.endpoint.options.every)
        if (claimed := await self._ledger.write(_claim, hook.row.id, pause)) is None:
            return None
        outcome: dict[str, Any] = {}
        try:
            found = await _ask(hook, claimed.cursor)
            taken = await self._intake.take(hook, found.happenings, found.skipped)
            outcome = {"cursor": found.cursor} | ({"due_at": now()} if found.has_more else {})
            return taken
        except GraftError as error:
            self._refusals.note(hook, "failed", str(error))
            raise
        finally:
            await self._ledger.write(_release, claimed, outcome)


async def _ask(hook: Opened, cursor: dict[str, Any]) -> Found:
    assert isinstance(hook.source, PolledSource)
    hook.require_secret()
    try:
        async with asyncio.timeout(SECONDS):
            return await hook.source.poll(hook.endpoint, cursor)
    except TimeoutError:
        raise Unavailable("network", f"the poll took more than {SECONDS} s") from None


def hasten(session: Session, hook_id: str) -> None:
    session.exec(update(Poll).filter_by(hook_id=hook_id).values(due_at=now()))


def _due(session: Session) -> list[str]:
    return list(session.connection().scalars(_DUE, {"now": now()}))


def _claim(session: Session, hook_id: str, pause: timedelta) -> Poll | None:
    """The next poll is set now, so that news which comes during this one can bring it forward."""
    poll = session.get(Poll, hook_id, with_for_update=True)
    if poll is None or max(poll.due_at, poll.claimed_until) > now():
        return None
    poll.due_at, poll.claimed_until, poll.claims = now() + pause, now() + CLAIM, poll.claims + 1
    return poll


def _release(session: Session, claimed: Poll, outcome: dict[str, Any]) -> None:
    ours = update(Poll).filter_by(hook_id=claimed.hook_id, claims=claimed.claims)
    session.exec(ours.values(claimed_until=now(), **outcome))
