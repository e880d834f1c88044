"""Who may call the host, and what they did."""

from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import id_column, now, prose_column


class Role(StrEnum):
    ADMIN = "admin"
    REVIEWER = "reviewer"
    CALLER = "caller"
    VIEWER = "viewer"


class Token(SQLModel, table=True):
    __tablename__ = "tokens"

    id: str = id_column("tok")
    name: str = prose_column()
    role: str
    team: str | None = None  # None for a token of the whole host
    digest: str = Field(default="", unique=True)
    expires_at: datetime | None = None
    created_at: datetime = Field(default_factory=now)


class SignIn(SQLModel, table=True):
    """A person whom the provider has vouched for, and who has yet to collect their token."""

    __tablename__ = "sign_ins"

    digest: str = Field(primary_key=True)  # of their code and their client's challenge
    name: str = prose_column()
    role: str
    team: str | None
    expires_at: datetime


class AuditEntry(SQLModel, table=True):
    """Times and details are text, so that what was signed is exactly what is read back."""

    __tablename__ = "audit_entries"
    __table_args__ = tuple(sa.Index(None, name, "id") for name in ("team", "subject"))

    id: str = id_column("aud")
    number: int = Field(unique=True, sa_type=sa.BigInteger)
    previous: str  # the digest of the entry before
    at: str
    team: str | None = None  # None for an act on the whole host
    actor: str
    token: str | None = None  # its id, as two tokens may have one name
    action: str
    subject: str
    details: str
    signature: str = ""


class AuditHead(SQLModel, table=True):
    """One row: the newest entry, and the newest that retention has deleted."""

    __tablename__ = "audit_head"

    id: str = Field(default="head", primary_key=True)
    number: int = Field(default=0, sa_type=sa.BigInteger)
    digest: str = ""
    pruned_number: int = Field(default=0, sa_type=sa.BigInteger)
    pruned_digest: str = ""
    at: str = ""
    signature: str = ""


class BrowserKey(SQLModel, table=True):
    """A session's cookie, or a link that is good for one session. Each stands for a token."""

    __tablename__ = "browser_keys"

    digest: str = Field(primary_key=True)  # of its kind and its secret
    # None for a link from the host's own machine, whose token is not stored.
    token_id: str | None = Field(foreign_key="tokens.id", ondelete="CASCADE", index=True)
    owns_token: bool = False  # the token was made at sign-in, and signing out revokes it
    expires_at: datetime
