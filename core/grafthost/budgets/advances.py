"""A reservation that is written while the Router is still choosing a deployment."""

import asyncio
from functools import partial

from grafthost.budgets.amounts import NOTHING
from grafthost.budgets.purse import Purse
from grafthost.budgets.quotes import Quote
from grafthost.budgets.reservations import Ticket

# A Router may queue a call for long. Its reservation would meanwhile hold others up, and lapse.
PATIENCE_SECONDS = 1


class Advance:
    def __init__(self, purse: Purse, quote: Quote) -> None:
        self._purse, self._quote = purse, quote
        self._ticket = asyncio.create_task(purse.reserve(quote))
        self._refund: asyncio.Task[None] | None = None
        self._expiry = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._let_go)

    async def exchange(self, quote: Quote) -> Ticket:
        """Its own ticket if that is for this quote, or else a new one in its place."""
        if quote == self._quote and not self._refund:
            self._expiry.cancel()
            return await self._ticket
        await self.give_back()
        return await self._purse.reserve(quote)

    async def give_back(self) -> None:
        await asyncio.shield(self._let_go())

    def _let_go(self) -> asyncio.Task[None]:
        self._expiry.cancel()
        self._refund = self._refund or asyncio.create_task(self._undo())
        return self._refund

    async def _undo(self) -> None:
        self._ticket.cancel()  # a reservation that is cut short undoes itself
        await asyncio.wait([self._ticket])
        if not (self._ticket.cancelled() or self._ticket.exception()):
            purse, ticket = self._purse, self._ticket.result()
            purse.defer(partial(purse.settle, ticket=ticket, used=NOTHING))
            await purse.catch_up()
