"""The accounts in the ledger. Whoever changes some first locks them, in the order of their ids."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, inspect, select, update
from sqlmodel import Session, col

from grafthost.budgets.amounts import NOTHING, Amount
from grafthost.budgets.caps import Cap
from grafthost.ledger.database import insert_unless_present
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Run, now
from grafthost.ledger.tables.budgets import Account

KEPT = timedelta(days=62)
_UNOPENED = Account(id="", keep_until=now())
_SELDOM_READ = ("passed_on", "keep_until")
# Built once, as building a statement costs more than running it.
_READ = (
    select(*(each for each in inspect(Account).columns if each.name not in _SELDOM_READ))
    .where(col(Account.id).in_(bindparam("ids", expanding=True)))
    .order_by(col(Account.id))
)
_LOCK = _READ.with_for_update()
_CHANGE = update(Account).where(col(Account.id) == bindparam("its_id"))


class Balance(NamedTuple):
    cap: Cap
    allowed: Amount
    spent: Amount
    held: Amount
    account: Any  # its row

    @property
    def left(self) -> Amount:
        return self.allowed.minus(self.spent)

    @property
    def free(self) -> Amount:
        return self.left.minus(self.held)


def balances(caps: Sequence[Cap], rows: Iterable[Any]) -> list[Balance]:
    accounts = {row.id: row for row in rows}
    return [_balance(cap, accounts.get(cap.account, _UNOPENED)) for cap in caps]


def read(session: Session, caps: Sequence[Cap]) -> list[Balance]:
    ids = [cap.account for cap in caps]
    return balances(caps, session.connection().execute(_READ, {"ids": ids}))


def open_missing(session: Session, ids: Iterable[str]) -> None:
    connection = session.connection()
    new = {"spent": {}, "held": {}, "granted": {}, "passed_on": [], "keep_until": now() + KEPT}
    opening = insert_unless_present(connection.dialect.name, Account)
    connection.execute(opening, [new | {"id": id} for id in sorted(ids)])


def lock(session: Session, ids: Sequence[str]) -> Sequence[Any]:
    return session.connection().execute(_LOCK, {"ids": ids}).all()


def move(session: Session, rows: Sequence[Any], *, held: Amount, spent: Amount = NOTHING) -> None:
    """Add to each of these locked accounts."""
    changes = [
        {
            "its_id": row.id,
            "held": Amount(**row.held).plus(held)._asdict(),
            "spent": Amount(**row.spent).plus(spent)._asdict(),
        }
        for row in rows
    ]
    session.connection().execute(_CHANGE, changes)


def pass_on(session: Session, own: Cap, inherited: Sequence[Cap]) -> None:
    passed_on = [cap.stored() for cap in (own, *inherited)]
    session.connection().execute(_CHANGE, {"its_id": own.account, "passed_on": passed_on})


def inherited_from(session: Session, caller: str) -> list[Cap]:
    account = session.get(Account, caller)
    return list(map(Cap.restore, account.passed_on)) if account else []


def forget_old(session: Session) -> None:
    unended = select(col(Run.id)).where(col(Run.status).in_(UNENDED))
    is_old = (col(Account.keep_until) < now(), col(Account.id).not_in(unended))
    session.connection().execute(delete(Account).where(*is_old))


def _balance(cap: Cap, row: Any) -> Balance:
    allowed = cap.limits.plus(Amount(**row.granted)) if row.granted else cap.limits
    return Balance(cap, allowed, Amount(**row.spent), Amount(**row.held), row)
