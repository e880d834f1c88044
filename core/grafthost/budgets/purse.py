"""One run's, repair's or outside caller's way to its budgets."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sqlmodel import Session

from grafthost.budgets import accounts, caps, reservations
from grafthost.budgets.amounts import MEASURES, NOTHING, Amount
from grafthost.budgets.caps import RUN, Cap, Terms
from grafthost.budgets.quotes import Quote
from grafthost.budgets.reservations import Ticket
from grafthost.budgets.treasury import Treasury
from grafthost.common.outages import OUTAGES
from grafthost.ledger.tables import Agent, now
from grafthost.settings.budgets import Budget
from grafthost.signals.alerts import raise_alert

ALERT_AT = 0.8
Change = Callable[[Session], object]


@dataclass
class Purse:
    """A call costs one write, to reserve. Settling it rides with the write of its journal."""

    treasury: Treasury
    owner: str
    team: str
    agent: Agent | None
    budget: Budget
    terms: Terms
    _inherited: list[Cap] | None = None
    _due: list[Change] = field(default_factory=list)

    async def reserve(self, quote: Quote, *, timed: bool = True) -> Ticket:
        """Waits while other calls hold the room. Raises `Spent` if there can be none."""
        await self.catch_up()  # or a call could wait for its own earlier attempt
        if self._inherited is None and self.terms.caller:
            look_up = self.treasury.ledger.look_up
            self._inherited = await look_up(accounts.inherited_from, self.terms.caller)
        return await self.treasury.when_there_is_room(partial(self._reserve, quote, timed))

    async def count_agent_call(self) -> None:
        """The agent that is called will draw on this run's budget, and on its callers'."""
        ticket = await self.reserve(Quote(Amount(calls=1)), timed=False)
        own, *inherited = (cap for cap in ticket.caps if cap.period == RUN)

        def record(session: Session) -> None:
            self.settle(session, ticket, ticket.amount)
            accounts.pass_on(session, own, inherited)

        await self.write(record)

    def settle(self, session: Session, ticket: Ticket, used: Amount) -> None:
        for balance in reservations.settle(session, ticket, used):
            cap, allowed = balance.cap, balance.allowed
            comfortable = allowed.times(ALERT_AT).beyond(balance.spent)
            for measure in (each for each in MEASURES if each not in comfortable):
                spent, most = balance.spent.in_words([measure]), allowed.in_words([measure])
                # An agent whose every run is costly is one piece of news a day.
                cause = now().date() if cap.period == RUN else f"{cap.account} {most}"
                raise_alert(
                    session,
                    "budget",
                    team=self.team,
                    agent=cap.agent,
                    message=f"{cap.title} is nearly spent: {spent} of {most}",
                    key=f"{cause} {measure}",
                )

    def defer(self, change: Change) -> None:
        """Until the next write. It must be safe to do twice."""
        self._due.append(change)

    async def catch_up(self) -> None:
        if self._due:
            await asyncio.shield(self.write())

    async def write(self, *changes: Change, in_passing: bool = False) -> None:
        ledger = self.treasury.ledger
        write = ledger.jot if in_passing else ledger.write
        due, self._due = [*changes, *self._due], []
        try:
            await write(lambda session: [change(session) for change in due])
        except OUTAGES:
            self._due += due[len(changes) :]
            raise
        self.treasury.note_settlement()

    async def _reserve(self, quote: Quote, timed: bool) -> Ticket:
        writing = asyncio.ensure_future(
            self.treasury.ledger.write(reservations.reserve, self._caps(), quote, timed=timed)
        )
        try:
            return await asyncio.shield(writing)
        except asyncio.CancelledError:
            await asyncio.wait([writing])
            if not writing.exception():  # nothing was sent, so nothing is owed
                await self.write(partial(self.settle, ticket=writing.result(), used=NOTHING))
            raise

    def _caps(self) -> list[Cap]:
        """The widest first, so that runs which share a problem also share its request."""
        today = now().date()
        shared = self.treasury.team_caps(self.team, today)
        if self.agent is None:
            return shared
        return [
            *shared,
            *caps.of_agent(self.agent, self.budget, today),
            caps.of_run(self.owner, self.agent, self.budget, self.terms),
            *(self._inherited or ()),
        ]
