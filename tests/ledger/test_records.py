"""The audit log, and what retention deletes."""

import asyncio
import io
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlmodel import select

from grafthost.errors import Conflict, GraftError
from grafthost.housekeeping import retention
from grafthost.ledger import audit, chain, runs
from grafthost.ledger.backlog import Backlog
from grafthost.ledger.database import Ledger
from grafthost.ledger.journal import GATEWAY
from grafthost.ledger.tables import Agent, Approval, Call, Repair, Run, now
from grafthost.settings.access import Retention

LONG_AGO = now() - timedelta(days=40)
MONTH = Retention(run_days=30, approval_days=30, audit_days=30)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def two_hosts(request, tmp_path_factory):
    home, url = tmp_path_factory.mktemp("records"), None
    with ExitStack() as stack:
        if request.param == "postgresql":
            url = str(request.getfixturevalue("postgres").new_database())
        yield [stack.enter_context(closing(Ledger(home, url))) for _ in range(2)]


@pytest.fixture
def ledger(two_hosts):
    tables = ("audit_entries", "audit_head", "calls", "approvals", "repairs", "runs", "agents")
    sql(two_hosts[0], *(f"DELETE FROM {name}" for name in tables))
    return two_hosts[0]


def sql(ledger, *statements):
    with ledger.writer.begin() as connection:
        return [connection.execute(sa.text(each)) for each in statements]


def act(ledger, count=1):
    def record(session):
        for _ in range(count):
            audit.record(session, "thing.done", "é\0\ud800", team="red", cost=0.1, note="ü\0")

    asyncio.run(ledger.write(record))


def act_long_ago(ledger, count, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(audit, "now", lambda: LONG_AGO)
        act(ledger, count)


def verdict(ledger, checkpoint=None):
    key = ledger.signer.public_key
    return asyncio.run(
        ledger.read(lambda session: chain.verify(chain.stored(session), key, checkpoint))
    )


def ids(ledger, table):
    return set(asyncio.run(ledger.read(lambda session: session.exec(select(table.id)).all())))


def test_two_hosts_that_write_and_prune_at_once_make_one_chain(two_hosts, ledger, monkeypatch):
    act_long_ago(ledger, 150, monkeypatch)
    asyncio.run(ledger.write(lambda session: session.add(Agent(id="a", name="a", url="/"))))

    def change(session, number):
        """Some lock a row before they record, and some after."""
        if number % 2:
            session.get(Agent, "a", with_for_update=True)
        audit.record(session, "thing.done", str(number), team=None)
        session.get(Agent, "a", with_for_update=True)
        if number % 10 == 0:
            raise Conflict("so it is undone, and its entry with it")

    async def all_at_once():
        writes = (two_hosts[number % 3 % 2].write(change, number) for number in range(60))
        prunings = (retention.prune(each, MONTH) for each in two_hosts)
        return await asyncio.gather(*prunings, *writes, return_exceptions=True)

    assert [type(each) for each in asyncio.run(all_at_once()) if each] == [Conflict] * 6
    found = verdict(ledger)
    assert (found.problems, found.pruned, found.entries) == ([], 150, 54 + 2)


@pytest.mark.parametrize(
    ("tampering", "problem"),
    [
        ("UPDATE audit_entries SET actor = 'eve' WHERE number = 2", "entry 2 was edited"),
        ("UPDATE audit_entries SET team = 'blue' WHERE number = 5", "entry 5 was edited"),
        ("DELETE FROM audit_entries WHERE number IN (2, 3)", "gap: entries 2 to 3 are missing"),
        ("DELETE FROM audit_entries WHERE number = 1", "gap: entry 1 is missing"),
        ("DELETE FROM audit_entries WHERE number > 3", "entries 4 to 5 are missing"),
        ("DELETE FROM audit_entries", "entries 1 to 5 are missing"),
        ("DELETE FROM audit_head", "head"),
        (
            "UPDATE audit_head SET number = 4, digest = (SELECT previous FROM audit_entries WHERE number = 5);"
            "DELETE FROM audit_entries WHERE number = 5",
            "head",
        ),
    ],
)
def test_tampering_is_found_and_later_acts_do_not_hide_it(ledger, tampering, problem):
    act(ledger, 5)
    assert verdict(ledger).ok
    sql(ledger, *tampering.split(";"))
    assert problem in " ".join(verdict(ledger).problems)
    act(ledger)
    assert problem in " ".join(verdict(ledger).problems)


def test_only_a_checkpoint_shows_that_the_whole_log_was_replaced(ledger):
    act(ledger, 2)
    checkpoint = verdict(ledger).checkpoint
    act(ledger)
    assert verdict(ledger, checkpoint).ok
    sql(ledger, "DELETE FROM audit_entries", "DELETE FROM audit_head")
    act(ledger, 3)
    assert (verdict(ledger).ok, verdict(ledger, checkpoint).ok) == (True, False)


def test_a_forged_date_does_not_get_an_entry_pruned(ledger, monkeypatch):
    act_long_ago(ledger, 2, monkeypatch)
    act(ledger, 2)
    sql(ledger, "UPDATE audit_entries SET at = '2001' WHERE number = 3")
    asyncio.run(retention.prune(ledger, MONTH))
    found = verdict(ledger)
    assert (found.pruned, found.problems[0][:18]) == (2, "entry 3 was edited")


def test_no_change_to_a_byte_of_an_export_passes(ledger):
    act(ledger, 2)
    asyncio.run(ledger.read(chain.export, file := io.BytesIO()))
    whole = file.getvalue()

    def verifies(text):
        with suppress(GraftError):
            return chain.verify(chain.exported(io.BytesIO(text)), ledger.signer.public_key).ok
        return False

    @settings(max_examples=60)
    @given(st.integers(0, len(whole) - 2), st.binary(max_size=1))
    def check(at, byte):
        changed = whole[:at] + byte + whole[at + 1 :]
        if verifies(changed):  # a hex digit may be written in either case
            assert changed.lower() == whole.lower()

    check()
    assert verifies(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n") + b"\r\n")
    assert not any(
        map(
            verifies,
            [
                b"",
                whole[: whole.rindex(b'{"action')],
                whole.replace(b'{"action"', b'{"actor":"eve","action"'),
            ],
        )
    )


def test_retention_deletes_only_what_nothing_needs(ledger):
    owner = {"agent_id": "a", "agent": "a"}

    def run(id, status="succeeded", source="github", **more):
        ended = None if status in runs.UNENDED else LONG_AGO
        fields = {"finished_at": ended, "dedupe_key": id, **owner, **more}
        return Run(
            id=f"run_0{id}", status=status, event={"source": source, "thread": None}, **fields
        )

    def approval(id, status="approved", **more):
        fields = {"kind": "write", "summary": "", "subject": {}, "digest": "", **owner, **more}
        return Approval(id=id, status=status, created_at=LONG_AGO, **fields)

    def repair(id, **more):
        return Repair(id=id, status="staged", created_at=LONG_AGO, **owner, **more)

    def child(id, of, **more):
        return run(id, source="agent", parent_id=f"run_0{of}", root_id=f"run_0{of}", **more)

    going = [
        run("ended"),
        child("its child", of="ended"),
        approval("done", run_id="run_0ended", delivery="done"),
        approval("patch"),
        repair("past", fingerprint=None, failure={}, approval_id="patch"),
    ]
    staying = [
        *(run(status, status) for status in runs.UNENDED),
        run("lately", finished_at=now()),
        child("child of one that waits", of="waiting"),
        run("parent of one that waits"),
        child("waits", of="parent of one that waits", status="waiting"),
        run("under repair"),
        approval("pending", "pending"),
        approval("due", delivery="due"),
        approval("for a replay", run_id="run_0waiting", delivery="done"),
        approval("lately", decided_at=now()),
        approval("live patch", "rejected"),
        repair(
            "live",
            fingerprint="f",
            failure={"run_id": "run_0under repair"},
            approval_id="live patch",
        ),
    ]
    rows = [*going, *staying]
    calls = [
        Call(id=row.id, owner=row.id, epoch=1, kind="http", digest="", request={})
        for row in rows
        if not isinstance(row, Approval)
    ]
    at_v1 = {"owner": f"{GATEWAY}red", "epoch": 0, "kind": "model", "digest": "", "request": {}}
    calls += [Call(id="call_0", **at_v1), recent := Call(**at_v1)]
    asyncio.run(
        ledger.write(
            lambda session: session.add_all([Agent(id="a", name="a", url="/"), *rows, *calls])
        )
    )

    def left():
        return ids(ledger, Run) | ids(ledger, Approval) | ids(ledger, Repair)

    asyncio.run(retention.prune(ledger, Retention()))
    assert left() == {row.id for row in rows}
    asyncio.run(retention.prune(ledger, MONTH))
    assert left() == {row.id for row in staying}
    assert ids(ledger, Call) == ids(ledger, Run) | ids(ledger, Repair) | {recent.id}
    with pytest.raises(Conflict, match="already handled, in run_0ended"):
        asyncio.run(
            ledger.write(runs.accept, run("again", "queued", dedupe_key="ended"), Backlog(9, 9))
        )
    assert "run_0again" not in left()
