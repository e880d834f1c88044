"""The three commands. Each is whole or not at all, and none deletes what it replaces."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import sqlalchemy as sa
from sqlmodel import Session

from grafthost.backups import archive, databases, files, rows, shared_data
from grafthost.backups.archive import Label, Part
from grafthost.backups.doubts import cast_doubt
from grafthost.common import folders
from grafthost.common.formats import read_text, read_toml
from grafthost.errors import Conflict, GraftError, NotFound, Unavailable
from grafthost.ledger import audit, migrations
from grafthost.ledger.database import Ledger, address_of
from grafthost.ledger.tables import now


class Restored(NamedTuple):
    label: Label
    counts: Counter[str]  # of rows, by table
    doubted_runs: int
    kept_in: list[str]  # where what was replaced now is


def back_up(home: Path, url: str | None, to: IO[bytes]) -> None:
    key = files.master_key(home)
    with databases.snapshot(_existing(home, url)) as connection:
        label = Label(format=_format_of(connection), made_at=now())
        with closing(_everything(connection, label.format, home, key)) as parts:
            archive.write(to, label, parts)


def restore(
    home: Path, url: str | None, source: IO[bytes], *, replace: bool, is_latest: bool
) -> Restored:
    label, parts = archive.read(source)
    address, name = address_of(home, url), _name_for_replaced()
    file = databases.file_of(address)
    if not replace and (found := [*files.held_in(home), *_sqlite_files(file)]):
        raise _occupied(found[0])
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    with folders.locked(home / "migration"), _scratch(home / "restoring") as aside:
        if file and file.exists():
            with suppress(Unavailable), databases.alone(address):  # it may be beyond opening
                pass
        draft = address.set(database=str(aside / "graft.db")) if file else address
        with databases.alone(draft) as connection:
            kept_in = _make_room(connection, name, replace)
            counts = _fill(connection, label.format, _without_files(parts, aside))
            with Session(connection) as session:
                shared_data.settle(session, aside)
                doubted = 0 if is_latest else cast_doubt(session, label.made_at)
                session.flush()
            files.put_in_place(aside, home, home / name)
            connection.commit()
        if file:
            for old in _sqlite_files(file):
                (home / name).mkdir(exist_ok=True)
                shutil.move(old, home / name)
            shutil.move(aside / "graft.db", file)
    kept_in += [str(home / name)] if (home / name).exists() else []
    return Restored(label, counts, doubted, kept_in)


def move(
    home: Path, url: str | None, new_url: str, *, replace: bool
) -> tuple[Counter[str], list[str]]:
    """Afterwards no host opens the old database, whose due work would be done a second time."""
    old, new = _existing(home, url), address_of(home, new_url)
    if databases.file_of(new) or not databases.file_of(old):
        raise GraftError("this moves from SQLite to a postgresql:// URL; otherwise use a backup")
    with databases.snapshot(old) as source:
        format = _format_of(source)  # before anything that could write to a newer one
    with databases.alone(old) as source, databases.alone(new) as target:
        kept_in = _make_room(target, _name_for_replaced(), replace)
        counts = _fill(target, format, rows.dump(source, format))
        target.commit()
        mark = sa.text("UPDATE alembic_version SET version_num = :mark")
        source.execute(mark, {"mark": migrations.MOVED + format})
        source.commit()
    return counts, kept_in


def set_database_url(home: Path, url: str) -> bool:
    """False if the operator has named a database, as that line or variable is theirs to change."""
    file = home / files.SETTINGS
    if "GRAFT_DATABASE_URL" in os.environ or (file.exists() and "database_url" in read_toml(file)):
        return False
    rest = read_text(file) if file.exists() else ""
    file.touch()
    file.chmod(0o600)
    file.write_text(f"database_url = {json.dumps(url, ensure_ascii=False)}\n{rest}", "utf-8")
    return True


async def finish(home: Path, url: str | None, action: str, subject: str) -> list[str]:
    """Record the act, which also shows that the keys open the database. Returns any warnings."""
    with closing(Ledger(home, url)) as ledger:
        await ledger.write(audit.record, action, subject, team=None)
        return await shared_data.share(ledger, home)


def _everything(
    connection: sa.Connection, format: str, home: Path, key: bytes | None
) -> Generator[Part, None, None]:
    yield from rows.dump(connection, format)
    yield from files.dump(home)
    if files.master_key(home) != key:  # the saved one might not open the saved rows
        raise Conflict("the master key was rotated meanwhile; back up again")


def _without_files(parts: Iterable[Part], aside: Path) -> Iterator[Part]:
    for heading, lines in parts:
        if "table" in heading:
            yield heading, lines
        else:
            files.load(aside, heading, lines)


def _fill(connection: sa.Connection, format: str, parts: Iterable[Part]) -> Counter[str]:
    """The rows go into the tables of their own format, and are migrated as any database is."""
    migrations.migrate(connection, format)
    tables, counts = rows.tables_of(format), Counter[str]()
    try:
        for heading, lines in parts:
            name = heading["table"]
            counts[name] = rows.load(connection, tables[name], heading["columns"], lines)
    except (LookupError, TypeError, ValueError) as error:
        raise archive.damaged(repr(error)) from None
    migrations.migrate(connection)
    return counts


def _make_room(connection: sa.Connection, name: str, replace: bool) -> list[str]:
    if not (tables := sa.inspect(connection).get_table_names()):
        return []
    if not {"alembic_version", "agents", "runs"} <= {*tables}:
        raise Conflict(
            f"{connection.engine.url} holds tables that are not Graft's; use an empty one"
        )
    if not replace:
        raise _occupied(connection.engine.url)
    databases.set_tables_aside(connection, name)
    return [f"the schema {name}"]


def _existing(home: Path, url: str | None) -> sa.URL:
    address = address_of(home, url)
    if (file := databases.file_of(address)) and not file.exists():
        raise NotFound(f"there is no database at {file}; is GRAFT_HOME the host's?")
    return address


def _format_of(connection: sa.Connection) -> str:
    if format := migrations.format_of(connection):
        return format
    raise NotFound("the database is empty: no host has used it")


def _sqlite_files(file: Path | None) -> list[Path]:
    named = (Path(f"{file}{suffix}") for suffix in ("", "-wal", "-shm", "-journal") if file)
    return [each for each in named if each.exists()]


def _occupied(place: object) -> Conflict:
    return Conflict(f"{place} holds a host's data. With --replace it is set aside, and not deleted")


def _name_for_replaced() -> str:
    return f"replaced_{now():%Y%m%d_%H%M%S}"


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    folders.remove(folder)  # a killed restore's
    folder.mkdir()
    try:
        yield folder.resolve()
    finally:
        folders.remove(folder)
