"""A reservation is made, perhaps extended, and then settled. If its host dies it lapses, as spent.

Time is reserved a slice at a time, so a reservation's seconds are also its lease.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, insert, select
from sqlmodel import Session, col

from grafthost.budgets import accounts, shortfalls
from grafthost.budgets.accounts import Balance
from grafthost.budgets.amounts import NOTHING, Amount, least
from grafthost.budgets.caps import Cap
from grafthost.budgets.quotes import Quote
from grafthost.budgets.shortfalls import Shortfall, Spent
from grafthost.ledger.tables import now
from grafthost.ledger.tables.budgets import Reservation

SLICE_SECONDS, LEAST_SECONDS, GRACE_SECONDS = 20, 1, 5
_ADD = insert(Reservation)
_CLOSE = (
    delete(Reservation)
    .where(col(Reservation.id) == bindparam("id"))
    .returning(col(Reservation.amount), col(Reservation.has_lapsed))
)


@dataclass
class Ticket:
    """A reservation, as the host that made it knows it."""

    id: str
    caps: Sequence[Cap]
    amount: Amount
    answer_tokens: int
    # Why the answer is held to fewer tokens than were wanted, if it is.
    shortfall: Shortfall | None


class NoRoomYet(Exception):
    """There is no room now, but there may be once other calls are settled."""

    def __init__(self, account: str) -> None:
        self.account = account


def reserve(session: Session, caps: Sequence[Cap], quote: Quote, *, timed: bool = True) -> Ticket:
    ids = [cap.account for cap in caps]
    accounts.open_missing(session, ids)
    rows = accounts.lock(session, ids)
    balances = accounts.balances(caps, rows)
    left, free = least(each.left for each in balances), least(each.free for each in balances)
    needed = quote.cost(quote.shortest)._replace(seconds=LEAST_SECONDS * timed)
    if shortfall := shortfalls.find(balances, left, needed):
        raise Spent(shortfall)
    tokens = quote.answer_within(left, free)
    amount = quote.cost(tokens)._replace(seconds=min(SLICE_SECONDS, left.seconds) if timed else 0)
    if amount.beyond(free):
        raise NoRoomYet(next(each.cap.account for each in balances if amount.beyond(each.free)))
    accounts.move(session, rows, held=amount)
    id, expires_at = f"res_{secrets.token_hex(12)}", _after(amount.seconds)
    row = {"id": id, "accounts": ids, "amount": amount._asdict(), "expires_at": expires_at}
    session.connection().execute(_ADD, row)
    shortfall = shortfalls.find(balances, left, quote.cost(quote.wanted))
    return Ticket(id, caps, amount, tokens, shortfall)


def extend(session: Session, ticket: Ticket) -> Amount | None:
    """The reservation with up to another slice of time. None if it is no longer open."""
    reservation = session.get(Reservation, ticket.id, with_for_update=True)
    if reservation is None or reservation.has_lapsed:
        return None
    rows = accounts.lock(session, reservation.accounts)
    tightest = min(accounts.balances(ticket.caps, rows), key=lambda each: each.free.seconds)
    if tightest.free.seconds <= 0:
        taken = tightest._replace(spent=tightest.spent.plus(Amount(seconds=tightest.held.seconds)))
        raise Spent(Shortfall(taken, Amount(seconds=ticket.amount.seconds + SLICE_SECONDS)))
    more = Amount(seconds=min(SLICE_SECONDS, tightest.free.seconds))
    accounts.move(session, rows, held=more)
    amount = Amount(**reservation.amount).plus(more)
    reservation.amount = amount._asdict()
    reservation.expires_at += timedelta(seconds=more.seconds)
    return amount


def settle(session: Session, ticket: Ticket, used: Amount) -> list[Balance]:
    """Put what was used in the place of what was reserved. A second time, it does nothing."""
    if (closed := session.connection().execute(_CLOSE, {"id": ticket.id}).first()) is None:
        return []
    reserved = Amount(**closed.amount)
    held, spent = (NOTHING, used.minus(reserved)) if closed.has_lapsed else (reserved, used)
    rows = accounts.lock(session, [cap.account for cap in ticket.caps])
    accounts.move(session, rows, held=NOTHING.minus(held), spent=spent)
    return [
        each._replace(spent=each.spent.plus(spent)) for each in accounts.balances(ticket.caps, rows)
    ]


def expired(session: Session) -> Sequence[str]:
    is_overdue = (col(Reservation.expires_at) < now(), ~col(Reservation.has_lapsed))
    return session.connection().scalars(select(col(Reservation.id)).where(*is_overdue)).all()


def lapse(session: Session, id: str) -> None:
    """Unknown is not zero: the provider may have done, and billed, all that was reserved."""
    reservation = session.get(Reservation, id, with_for_update=True)
    if reservation and not reservation.has_lapsed:
        reservation.has_lapsed, amount = True, Amount(**reservation.amount)
        rows = accounts.lock(session, reservation.accounts)
        accounts.move(session, rows, held=NOTHING.minus(amount), spent=amount)


def forget_old(session: Session) -> None:
    is_old = col(Reservation.expires_at) < now() - timedelta(days=1)
    session.connection().execute(delete(Reservation).where(is_old, col(Reservation.has_lapsed)))
    accounts.forget_old(session)


def _after(seconds: float) -> datetime:
    return now() + timedelta(seconds=seconds + GRACE_SECONDS)
