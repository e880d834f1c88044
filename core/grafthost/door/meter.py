"""One model call's attempts: each is reserved for, timed, and settled."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlmodel import Session

from grafthost.budgets import quotes, reservations
from grafthost.budgets.advances import Advance
from grafthost.budgets.amounts import Amount
from grafthost.budgets.purse import Purse
from grafthost.budgets.quotes import LIMIT_FIELDS, Tariff
from grafthost.budgets.reservations import GRACE_SECONDS, Ticket
from grafthost.budgets.shortfalls import Shortfall, Spent
from grafthost.common.outages import insist
from grafthost.ledger.journal import Usage

Json = dict[str, Any]
FREE = Usage(
    input_tokens=0, output_tokens=0, cost_usd=0, tokens_source="estimated", cost_source="estimated"
)


@dataclass
class Attempt:
    model: str
    ticket: Ticket
    max_tokens: int | None = None  # where it is Graft's and not the request's
    status: int | None = None  # of a failure
    usage: Usage = field(default_factory=Usage)  # unknown until the provider answers
    began: float = field(default_factory=time.monotonic)
    used: Amount | None = None

    def end(self) -> None:
        """Whatever is not known stays as it was reserved."""
        if self.used is None:
            usage, reserved = self.usage, self.ticket.amount
            asked, answered = usage.input_tokens, usage.output_tokens
            self.used = Amount(
                dollars=reserved.dollars if usage.cost_usd is None else usage.cost_usd,
                tokens=reserved.tokens if asked is None or answered is None else asked + answered,
                calls=1,
                seconds=min(time.monotonic() - self.began, reserved.seconds),
            )


class Meter:
    def __init__(self, purse: Purse, request: Json, clock: asyncio.Timeout) -> None:
        self.attempts: list[Attempt] = []
        self.out_of_time: Shortfall | None = None
        self._purse = purse
        self._request = request
        self._clock = clock
        self._timekeeper: asyncio.Task[None] | None = None
        self._advance: Advance | None = None

    def expect(self, tariff: Json, options: Json) -> None:
        quote = quotes.for_attempt(options | self._request, Tariff(**tariff))
        self._advance = Advance(self._purse, quote)

    async def admit(self, attempt: Json) -> Json:
        request = self._request | attempt["options"]
        quote = quotes.for_attempt(request, Tariff(**attempt["tariff"]))
        if self.attempts:
            self._rest()
            self._purse.defer(partial(self._settle, self.attempts[-1]))
        ticket = await (self._advance.exchange if self._advance else self._purse.reserve)(quote)
        self._advance = None
        tokens, stated = ticket.answer_tokens, [name for name in LIMIT_FIELDS if name in request]
        is_open = not tokens or tokens == quote.longest
        limits = {} if is_open else dict.fromkeys(stated or ["max_tokens"], tokens)
        is_ours = any(request.get(name) != tokens for name in limits)
        self.attempts.append(Attempt(attempt["model"], ticket, tokens if is_ours else None))
        self._timekeeper = asyncio.create_task(self._keep_time(self.attempts[-1]))
        return limits

    def note_failure(self, status: int | None, *, is_free: bool) -> None:
        if self.attempts and self.attempts[-1].used is None:
            self.attempts[-1].status = status
            self.attempts[-1].usage = FREE if is_free else Usage()
            self._rest()

    def stop(self) -> None:
        if self._timekeeper:
            self._timekeeper.cancel()
        for attempt in self.attempts:
            attempt.end()

    async def give_back_unused(self) -> None:
        if self._advance:
            await self._advance.give_back()

    def usage(self) -> Usage:
        paid = [each.usage for each in self.attempts if each.usage is not FREE]
        return Usage.total(paid or [FREE]).model_copy(update={"calls": 1})

    def settle(self, session: Session) -> None:
        self._settle(self.attempts[-1], session)

    def _settle(self, attempt: Attempt, session: Session) -> None:
        assert attempt.used
        self._purse.settle(session, attempt.ticket, attempt.used)

    def _rest(self) -> None:
        self.stop()
        self._clock.reschedule(None)

    async def _keep_time(self, attempt: Attempt) -> None:
        """Reserve each slice of time a little before it begins. Without one, the call is cut."""
        ticket, loop = attempt.ticket, asyncio.get_running_loop()
        began, ledger = loop.time(), self._purse.treasury.ledger
        while not self._clock.expired():
            self._clock.reschedule(began + ticket.amount.seconds)
            await asyncio.sleep(began + ticket.amount.seconds - GRACE_SECONDS - loop.time())
            try:
                longer = await insist(lambda: ledger.write(reservations.extend, ticket))
            except Spent as spent:
                self.out_of_time = spent.shortfall
                await asyncio.sleep(1)  # another call may give some back
                continue
            if longer is None:
                return
            ticket.amount, self.out_of_time = longer, None
