"""Reservations in any order of events, against a plain model of what a provider could bill."""

import random
from datetime import date

import pytest
from sqlmodel import Session

from grafthost.budgets import accounts, quotes, reservations
from grafthost.budgets.amounts import NOTHING, Amount
from grafthost.budgets.caps import Cap, of_team
from grafthost.budgets.quotes import Tariff
from grafthost.budgets.reservations import NoRoomYet
from grafthost.budgets.shortfalls import Spent
from grafthost.ledger.database import Ledger
from grafthost.settings.budgets import SharedBudget


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def session(request, tmp_path_factory):
    url = (
        request.getfixturevalue("postgres").new_database()
        if request.param == "postgresql"
        else None
    )
    ledger = Ledger(tmp_path_factory.mktemp("reservations"), url)
    with Session(ledger.writer) as session:
        yield session
    ledger.close()


def total(amounts):
    return pytest.approx([sum(each) for each in zip(NOTHING, *amounts, strict=True)], abs=1e-7)


class World:
    def __init__(self, session, seed):
        self.session, self.random = session, random.Random(seed)
        self.caps = [Cap(f"{seed} {n}", "day", "", "", self.limits(), None) for n in range(3)]
        self.open, self.lapsed, self.settled = [], [], []  # the last, with what each used

    def limits(self):
        between = self.random.randint
        return Amount(between(1, 30) / 10, between(3_000, 60_000), between(5, 40), between(30, 300))

    def reserve(self):
        choose, caps = self.random.choice, self.random.sample(self.caps, self.random.randint(1, 3))
        request = {
            "messages": [{"role": "user", "content": "é" * choose([1, 400])}],
            "max_tokens": choose([None, 10, 700, 10**6]),
            "n": choose([1, 1, 3]),
        }
        tariff = choose([Tariff(), Tariff(3e-6, 7e-5, None, 500), Tariff(1e-5, 3e-4, 900, 4_096)])
        quote = quotes.for_attempt(request, tariff)
        try:
            ticket = reservations.reserve(self.session, caps, quote)
        except NoRoomYet as busy:
            assert any(busy.account == cap.account for each in self.open for cap in each.caps)
        except Spent as spent:
            shortfall = spent.shortfall
            assert shortfall.measures
            assert not shortfall.needed.beyond(shortfall.balance.left.plus(shortfall.top_up))
        else:
            assert (ticket.answer_tokens < quote.wanted) == bool(ticket.shortfall)
            self.open.append(ticket)

    def extend(self):
        if ticket := self.any_of(self.open + self.lapsed):
            try:
                longer = reservations.extend(self.session, ticket)
            except Spent as spent:
                assert spent.shortfall.measures == ["seconds"]
            else:
                assert (longer is None) == (ticket in self.lapsed)
                ticket.amount = longer or ticket.amount

    def settle(self):
        if ticket := self.any_of(self.open + self.lapsed):
            share = self.random.choice([0, 1, self.random.random(), self.random.random()])
            used = ticket.amount.times(share)._replace(
                tokens=int(ticket.amount.tokens * share), calls=1
            )
            reservations.settle(self.session, ticket, used)
            (self.open if ticket in self.open else self.lapsed).remove(ticket)
            self.settled.append((ticket, used))

    def lapse(self):
        if ticket := self.any_of(self.open):
            reservations.lapse(self.session, ticket.id)
            self.open.remove(ticket)
            self.lapsed.append(ticket)

    def repeat(self):
        """As a write that is tried again does, or a second host."""
        if ticket := self.any_of(self.lapsed):
            reservations.lapse(self.session, ticket.id)
        if earlier := self.any_of(self.settled):
            reservations.settle(self.session, *earlier)
            reservations.lapse(self.session, earlier[0].id)

    def any_of(self, items):
        return self.random.choice(items) if items else None

    def check(self):
        self.session.flush()
        self.session.expunge_all()
        for balance in accounts.read(self.session, self.caps):
            charged = [*self.settled, *((each, each.amount) for each in self.lapsed)]
            spent = [used for ticket, used in charged if balance.cap in ticket.caps]
            held = [each.amount for each in self.open if balance.cap in each.caps]
            assert (list(balance.spent), list(balance.held)) == (total(spent), total(held))
            assert held or balance.held == NOTHING
            assert min(balance.free) >= 0


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_events_passes_a_budget_or_loses_a_charge(session, seed):
    world = World(session, seed)
    steps = [world.reserve, world.settle, world.extend, world.lapse, world.repeat]
    for step in world.random.choices(steps, [9, 6, 2, 1, 1], k=90):
        step()
        world.check()
    assert world.settled


def test_a_new_day_has_a_new_account_within_its_month():
    days = [date(2027, 1, 30), date(2027, 1, 31), date(2027, 2, 1)]
    daily, monthly = zip(*(of_team("a", SharedBudget(), day) for day in days), strict=True)
    assert [len({cap.account for cap in each}) for each in (daily, monthly)] == [3, 2]


def test_an_image_is_not_counted_by_its_bytes():
    def tokens(size):
        image = {"type": "image_url", "image_url": {"url": "data:" + "A" * size}}
        request = {"messages": [{"role": "user", "content": [image]}]}
        return quotes.for_attempt(request, Tariff()).fixed.tokens

    assert 50_000 < tokens(10) == tokens(12_000_000) < 50_200
