import asyncio
import errno
import os
import sqlite3
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlmodel import Session, SQLModel

from grafthost.common.outages import OUTAGES
from grafthost.errors import Conflict, GraftError
from grafthost.ledger import runs
from grafthost.ledger.backlog import Backlog
from grafthost.ledger.database import Ledger, add, get, new_row
from grafthost.ledger.tables import Member, Run, RunStatus
from tests.support import services


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_migrations_build_the_tables_that_the_code_expects(database, tmp_path, request):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    with closing(Ledger(tmp_path, url)) as ledger, ledger.writer.connect() as connection:
        # Memory's full-text index differs between the databases, so no table describes it.
        described = {"include_name": lambda name, *_: "memories_search" not in (name or "")}
        context = MigrationContext.configure(connection, opts=described)
        assert compare_metadata(context, SQLModel.metadata) == []


def test_a_database_from_a_newer_graft_is_left_alone(tmp_path):
    Ledger(tmp_path, None).close()
    with closing(sqlite3.connect(tmp_path / "graft.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(GraftError, match="newer Graft"):
        Ledger(tmp_path, None)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with pytest.raises(GraftError, match="cannot open") as raised:
        Ledger(tmp_path, f"postgresql://me:hunter2@127.0.0.1:{services.free_port()}/x")
    assert "hunter2" not in str(raised.value)


def test_a_write_returns_only_once_its_commit_is_on_the_disk(tmp_path, monkeypatch):
    (tmp_path / "graft.db").symlink_to(tmp_path / "elsewhere.db")
    synced = []

    def sync(file):
        with closing(sqlite3.connect(tmp_path / "graft.db")) as other:
            synced.append((file.name, *other.execute("SELECT count(*) FROM members").fetchone()))
        if len(synced) > 1:
            raise OSError(errno.EIO, "the disk has failed")

    with closing(Ledger(tmp_path, None)) as ledger:
        monkeypatch.setattr(os, "fdatasync", sync)
        asyncio.run(ledger.jot(add, Member(id="a", is_serving=True)))
        asyncio.run(ledger.write(add, Member(id="b", is_serving=True)))
        assert synced == [(f"{tmp_path.resolve()}/elsewhere.db-wal", 2)]
        with pytest.raises(OUTAGES, match="the disk has failed"):
            asyncio.run(ledger.write(add, Member(id="c", is_serving=True)))


def test_a_look_up_sees_at_once_what_another_process_has_changed(tmp_path):
    with closing(Ledger(tmp_path, None)) as ledger:
        asyncio.run(ledger.write(add, Member(id="a", is_serving=True)))
        before = asyncio.run(ledger.look_up(get, Member, "a"))
        with closing(sqlite3.connect(tmp_path / "graft.db")) as other, other:
            other.execute("UPDATE members SET is_serving = false")
        after = asyncio.run(ledger.look_up(get, Member, "a"))
    assert (before.is_serving, after.is_serving) == (True, False)


def test_a_row_made_quickly_is_stored_like_any_other(engine):
    given = {"agent_id": "a", "agent": "a", "event": {"text": "é"}, "depth": 2}
    quick, other, usual = new_row(Run, **given), new_row(Run, **given), Run(**given)
    assert (quick.id != other.id, quick.notes is not other.notes) == (True, True)
    with Session(engine) as session:
        session.add_all([quick, usual])
        session.flush()
        session.refresh(quick)
        own = {"id", "created_at"}
        assert quick.model_dump(exclude=own) == usual.model_dump(exclude=own)


@pytest.fixture(scope="module")
def engine():
    """Nothing is committed to it."""
    engine = sa.create_engine("sqlite://")
    SQLModel.metadata.create_all(engine)
    yield engine
    engine.dispose()


@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.sampled_from(["read", "begin", "park", "succeed", "abort", "unpark"]),
        ),
        max_size=25,
    )
)
def test_two_hosts_end_a_run_at_most_once(engine, steps):
    endings = []
    with Session(engine) as session:
        new = runs.accept(session, Run(agent_id="a", agent="a", event={}), Backlog(9, 9))
        stored = get(session, Run, new.id)
        views = [Run(**stored.model_dump()) for _ in range(2)]
        for host, step in steps:
            session.flush()
            session.refresh(stored)
            if step == "read":
                views[host] = Run(**stored.model_dump())
            elif step == "begin":
                runs.begin(session, views[host])
            elif step == "park":
                runs.finish(session, views[host], RunStatus.PARKED)
            elif step == "unpark":
                runs.unpark(session, "a", [])
            elif step == "succeed":
                is_newest = (views[host].epoch, views[host].attempt) == (
                    stored.epoch,
                    stored.attempt,
                )
                if runs.finish(session, views[host], RunStatus.SUCCEEDED):
                    assert is_newest
                    endings.append("succeeded")
            else:
                with suppress(Conflict):
                    endings.append(runs.abort(session, stored.id, "").status)
        session.flush()
        session.refresh(stored)
        assert endings == ([] if stored.status in runs.UNENDED else [stored.status])
