"""Connections and transactions."""

import asyncio
import os
import sqlite3
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pydantic_core
import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.orm import configure_mappers
from sqlalchemy.orm.attributes import manager_of_class
from sqlmodel import Session, SQLModel, col, select
from sqlmodel.sql.expression import SelectOfScalar

from grafthost.common.folders import locked
from grafthost.errors import GraftError, NotFound, Unavailable
from grafthost.ledger import audit
from grafthost.ledger.migrations import migrate
from grafthost.ledger.signatures import Signer
from grafthost.ledger.vault import Vault

P = ParamSpec("P")
T = TypeVar("T")
Row = TypeVar("Row", bound=SQLModel)
_PRAGMAS = ("busy_timeout=30000", "journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON")
# So that a server that is gone is noticed in seconds.
_IMPATIENT = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}


class Ledger:
    """Runs functions of a session, each in one transaction and off the event loop."""

    def __init__(self, home: Path, url: str | None) -> None:
        address = address_of(home, url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        if self.is_sqlite:
            # One connection for all writes: waiting for it is far quicker than SQLite's own lock.
            self.writer = _engine(address, pool_size=1, max_overflow=0, pool_timeout=120)
            self._reader = _engine(address, pool_size=8, max_overflow=-1)
            for engine in (self.writer, self._reader):
                sa.event.listen(engine, "connect", _tune_sqlite)
        else:
            self.writer = self._reader = _engine(
                address, pool_size=20, pool_pre_ping=True, connect_args=_IMPATIENT
            )
            sa.event.listen(self.writer, "connect", _tune_postgres)
        try:
            with locked(home / "migration"), self.writer.begin() as connection:
                self._take_write_lock(connection)
                migrate(connection)
                self.vault = Vault(home, connection, self._reader)
                self._log = _log_of(connection) if self.is_sqlite else None
            self._sync()
        except sa.exc.DBAPIError as error:
            raise Unavailable("database", f"cannot open {address}: {error.orig}") from None
        # For `look_up`. SQLite opens no transaction for a read, so it always sees the newest rows.
        self._at_hand = Session(self._reader, autoflush=False)
        self.signer = Signer(self.vault.signing_key)
        # Takes a team's secrets out of what is audited. The host, which knows them, replaces it.
        self.redact: audit.Redact = lambda details, team: details

    async def read(
        self, query: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def transaction() -> T:
            with Session(self._reader) as session:
                return query(session, *args, **kwargs)

        return await asyncio.to_thread(transaction)

    async def look_up(
        self, query: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Read one row by its index, which on SQLite is quicker than a change of thread."""
        if not self.is_sqlite:
            return await self.read(query, *args, **kwargs)
        try:
            return query(self._at_hand, *args, **kwargs)
        finally:
            self._at_hand.expunge_all()

    async def write(
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """When this returns, the change and all that came before it are on the disk."""

        def transaction() -> T:
            result = self._commit(change, *args, **kwargs)
            self._sync()
            return result

        return await asyncio.to_thread(transaction)

    async def jot(
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """It outlives this process at once, but on SQLite a power cut only after the next write."""
        return await asyncio.to_thread(lambda: self._commit(change, *args, **kwargs))

    def close(self) -> None:
        self._at_hand.close()
        self._reader.dispose()
        self.writer.dispose()

    def _commit(
        self, change: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with Session(self.writer, expire_on_commit=False) as session, session.begin():
            self._take_write_lock(session.connection())
            result = change(session, *args, **kwargs)
            audit.append_recorded(session, self.signer, self.redact)
            return result

    def _sync(self) -> None:
        """What `synchronous=FULL` adds to a commit, but with the next writer already at work."""
        if self._log:
            try:
                with self._log.open("rb", buffering=0) as log:
                    os.fdatasync(log)
            except OSError as error:
                raise sa.exc.OperationalError(None, None, error) from None

    def _take_write_lock(self, connection: sa.Connection) -> None:
        """SQLite's stand-in for SELECT FOR UPDATE."""
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def new_row(table: type[Row], **values: Any) -> Row:
    """`table(**values)`, made as the ORM makes a row that it loads, in a tenth of the time."""
    constants, factories = _defaults(table)
    row: Row = manager_of_class(table).new_instance()
    made = {name: make() for name, make in factories.items() if name not in values}
    vars(row).update(constants, **made, **values)
    return row


@cache
def _defaults(table: type[SQLModel]) -> tuple[dict[str, Any], dict[str, Any]]:
    configure_mappers()
    optional = {name: each for name, each in table.model_fields.items() if not each.is_required()}
    return (
        {name: each.default for name, each in optional.items()},
        {name: each.default_factory for name, each in optional.items() if each.default_factory},
    )


def add(session: Session, row: Row) -> Row:
    session.add(row)
    return row


def add_unless_present(session: Session, row: Row, same: sa.ColumnElement[bool]) -> Row:
    """Add the row, or return the one that a unique column says came first."""
    try:
        with session.begin_nested():
            return add(session, row)
    except sa.exc.IntegrityError:
        return session.exec(select(type(row)).where(same)).one()


@cache
def insert_unless_present(dialect: str, table: type[SQLModel]) -> Any:
    """Skips a row that a unique column refuses. A flush in a savepoint costs four times as much."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table).on_conflict_do_nothing()


def get(session: Session, table: type[Row], id: str, *, lock: bool = False) -> Row:
    if row := session.get(table, id, with_for_update=lock or None):
        return row
    raise missing(table, id)


def missing(table: type[SQLModel], id: str) -> NotFound:
    return NotFound(f"there is no {table.__name__.lower()} {id!r}")


def page(
    session: Session, query: SelectOfScalar[Row], limit: int, before: str | None
) -> tuple[list[Row], str | None]:
    """Rows, newest first, and the cursor for the next page."""
    id = col(query.column_descriptions[0]["entity"].id)
    if before:
        query = query.where(id < before)
    rows = list(session.exec(query.order_by(id.desc()).limit(limit + 1)))
    return rows[:limit], vars(rows[limit - 1])["id"] if len(rows) > limit else None


def address_of(home: Path, url: str | None) -> sa.URL:
    try:
        address = sa.make_url(url or sa.URL.create("sqlite", database=str(home / "graft.db")))
    except (sa.exc.ArgumentError, ValueError):
        address = sa.URL.create("unreadable")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() != "sqlite":
        raise GraftError("database_url must be a postgresql:// or sqlite:/// URL")
    return address


def _engine(address: sa.URL, **pool: Any) -> sa.Engine:
    return sa.create_engine(
        address,
        json_serializer=lambda value: pydantic_core.to_json(value, inf_nan_mode="null").decode(),
        hide_parameters=True,
        **pool,
    )


def _log_of(connection: sa.Connection) -> Path:
    """SQLite's write-ahead log, which lies beside the file that any links lead to."""
    return Path(f"{connection.exec_driver_sql('PRAGMA database_list').all()[0].file}-wal")


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _tune_postgres(connection: DBAPIConnection, _: object) -> None:
    """A frozen host must not hold its locks for ever."""
    connection.cursor().execute("SET idle_in_transaction_session_timeout = '10s'")
    connection.commit()
