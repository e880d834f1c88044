"""Brings a database up to this release's tables."""

from pathlib import Path

import sqlalchemy as sa

from grafthost.errors import GraftError

_HERE = Path(__file__).parent
_POSTGRES_LOCK = 0x6772616674  # "graft"


def migrate(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
    known = sorted(file.name.partition("_")[0] for file in _HERE.glob("versions/[0-9]*.py"))
    stored = None
    if sa.inspect(connection).has_table("alembic_version"):
        stored = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if stored == known[-1]:
        return
    if stored and stored not in known:
        raise GraftError(f"the database has format {stored}, from a newer Graft; upgrade this one")

    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    command.upgrade(settings, "head")
