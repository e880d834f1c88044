"""What all the calls on one host share: the teams' budgets, and the queues for room in a budget."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import date
from weakref import WeakValueDictionary

from grafthost.budgets import caps, reservations
from grafthost.budgets.caps import Cap
from grafthost.budgets.reservations import NoRoomYet, Ticket
from grafthost.ledger.database import Ledger
from grafthost.settings import Settings
from grafthost.settings.budgets import SharedBudget

POLL_SECONDS = 0.25  # another host's settlement wakes nobody here
_USUAL = SharedBudget()


class Treasury:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self.ledger = ledger
        self._settings = settings
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._settled = asyncio.Event()

    def team_caps(self, team: str, today: date) -> list[Cap]:
        known = self._settings.teams.get(team)
        return caps.of_team(team, known.budget if known else _USUAL, today)

    async def when_there_is_room(self, reserve: Callable[[], Awaitable[Ticket]]) -> Ticket:
        """Of the calls that one account holds up, only the first keeps asking."""
        try:
            return await reserve()
        except NoRoomYet as busy:
            account = busy.account
        while True:
            async with self._queues.setdefault(awaited := account, asyncio.Lock()):
                while account == awaited:
                    settled = self._settled
                    try:
                        return await reserve()
                    except NoRoomYet as busy:
                        account = busy.account
                    with suppress(TimeoutError):
                        await asyncio.wait_for(settled.wait(), POLL_SECONDS)
                    await self._lapse_expired()

    def note_settlement(self) -> None:
        self._settled.set()
        self._settled = asyncio.Event()

    async def tidy(self) -> None:
        await self._lapse_expired()
        await self.ledger.write(reservations.forget_old)

    async def _lapse_expired(self) -> None:
        for id in await self.ledger.read(reservations.expired):
            await self.ledger.write(reservations.lapse, id)
