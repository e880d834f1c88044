"""The hosts that share this database, and what they would otherwise keep on their own disks."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import now


class Member(SQLModel, table=True):
    """A process that does work. Without a row here, its work is anyone's."""

    __tablename__ = "members"

    id: str = Field(primary_key=True)
    is_serving: bool
    beats: int = 0  # a count, so that no two clocks need agree
    joined_at: datetime = Field(default_factory=now)


class DataFile(SQLModel, table=True):
    """A file in an agent's `host.data_dir`."""

    __tablename__ = "data_files"

    agent_id: str = Field(primary_key=True)
    path: bytes = Field(primary_key=True)
    version: int  # counts the agent's saves
    mode: int
    content: bytes | None  # None once it is deleted


class Lease(SQLModel, table=True):
    __tablename__ = "leases"

    name: str = Field(primary_key=True)
    holder: str
    until: datetime
