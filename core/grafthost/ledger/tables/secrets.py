"""Secrets that an operator has stored, the tokens got with them, and the keys that seal both."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import DEFAULT_TEAM, id_column, now


class Secret(SQLModel, table=True):
    __tablename__ = "secrets"

    team: str = Field(default=DEFAULT_TEAM, primary_key=True)
    name: str = Field(primary_key=True)
    sealed: str | None = None
    reference: str | None = None  # where the value is kept instead, such as op://vault/item/field
    created_at: datetime = Field(default_factory=now)


class Key(SQLModel, table=True):
    __tablename__ = "keys"

    id: str = id_column("key")
    generation: int = Field(unique=True)  # 0 signs, and the highest seals
    wrapped: str  # by the master key
    created_at: datetime = Field(default_factory=now)


class OAuthTokens(SQLModel, table=True):
    """Kept apart from their credential, which may be a reference that cannot be written to."""

    __tablename__ = "oauth_tokens"

    team: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    source: str  # the digest of the credential that they came from
    sealed_access: str
    sealed_refresh: str | None = None  # if the server has replaced the credential's own
    good_until: datetime
