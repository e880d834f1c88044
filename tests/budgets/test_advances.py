"""A reservation that is made ahead of its attempt is used once, or else costs nothing."""

import asyncio

import pytest

from grafthost.budgets import accounts, advances
from grafthost.budgets.advances import Advance
from grafthost.budgets.amounts import NOTHING, Amount
from grafthost.budgets.caps import Terms
from grafthost.budgets.purse import Purse
from grafthost.budgets.quotes import Quote
from grafthost.budgets.shortfalls import Spent
from grafthost.budgets.treasury import Treasury
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import now
from grafthost.settings import Settings
from grafthost.settings.budgets import Budget

# A team has $500 a day, so it never has room for both.
CHEAP, DEAR, TOO_DEAR = (Quote(Amount(dollars=each, calls=1)) for each in (300, 400, 600))


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("advances"), None)
    yield ledger
    ledger.close()


@pytest.fixture
def purse(ledger, request):
    return Purse(Treasury(ledger, Settings()), "owner", request.node.name, None, Budget(), Terms())


async def held(purse):
    caps = purse.treasury.team_caps(purse.team, now().date())
    day, _ = await purse.treasury.ledger.read(accounts.read, caps)
    assert day.spent == NOTHING
    return day.held.dollars


async def until_held(purse, dollars):
    async with asyncio.timeout(30):
        while await held(purse) != dollars:
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("expected", [CHEAP, DEAR, TOO_DEAR])
def test_an_attempt_holds_its_own_quote_whichever_was_expected(purse, expected):
    async def attempt():
        advance = Advance(purse, expected)
        await asyncio.sleep(0.02)
        return (await advance.exchange(DEAR)).amount.dollars, await held(purse)

    assert asyncio.run(attempt()) == (400, 400)


def test_a_budget_that_cannot_pay_says_so_at_the_attempt(purse):
    async def attempt():
        await Advance(purse, TOO_DEAR).exchange(TOO_DEAR)

    with pytest.raises(Spent):
        asyncio.run(attempt())


@pytest.mark.parametrize("turns", [0, 1, 2, 3, 10, 1_000])
def test_it_can_be_given_back_at_any_moment(purse, turns):
    async def abandon():
        advance = Advance(purse, CHEAP)
        for _ in range(turns):
            await asyncio.sleep(0)
        await advance.give_back()
        return await held(purse)

    assert asyncio.run(abandon()) == 0


def test_a_call_that_the_router_queues_holds_nothing_meanwhile(purse, monkeypatch):
    monkeypatch.setattr(advances, "PATIENCE_SECONDS", 0.05)

    async def queue():
        advance = Advance(purse, CHEAP)
        await asyncio.sleep(0.1)
        await until_held(purse, 0)
        await advance.exchange(CHEAP)
        return await held(purse)

    assert asyncio.run(queue()) == 300
