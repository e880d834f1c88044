"""Settings that `graft apply` has made, for every host that shares the database."""

from typing import Any

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import json_column


class AppliedSetting(SQLModel, table=True):
    __tablename__ = "applied_settings"

    name: str = Field(primary_key=True)  # as in graft.toml
    value: dict[str, Any] = json_column()  # its entries, by model name
