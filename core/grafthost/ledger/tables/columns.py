"""The kinds of column that the tables share."""

import os
import time
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from grafthost.common.teams import DEFAULT_TEAM as DEFAULT_TEAM

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class Prose(sa.TypeDecorator[str]):
    """Text from outside, which may hold the one character that PostgreSQL refuses."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{SYMBOL FOR NULL}")


def now() -> datetime:
    return datetime.now(UTC)


def id_column(prefix: str) -> Any:
    """Ids sort by age, so they serve as cursors too."""
    return Field(
        primary_key=True,
        default_factory=lambda: f"{prefix}_{time.time_ns() // 1000:013x}{os.urandom(4).hex()}",
    )


def id_at(prefix: str, moment: datetime) -> str:
    """Ids sort by age, so the primary key finds what is older."""
    return f"{prefix}_{int(moment.timestamp() * 1e6):013x}"


def json_column(**default: Any) -> Any:
    return Field(sa_type=sa.JSON, **default)


def prose_column(**default: Any) -> Any:
    return Field(sa_type=Prose, **default)
