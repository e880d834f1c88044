"""What chat services have been told, and where a client that keeps no state had got to."""

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import id_column


class Announcement(SQLModel, table=True):
    """A request that is in a hook's outbox, or has been. Reworded, it is announced again."""

    __tablename__ = "announcements"

    approval_id: str = Field(primary_key=True, foreign_key="approvals.id", ondelete="CASCADE")
    hook_id: str = Field(primary_key=True, foreign_key="hooks.id", ondelete="CASCADE")
    digest: str = Field(primary_key=True)


class Exchange(SQLModel, table=True):
    """One request to `agent/NAME`, or one A2A answer. Each digest covers the caller and history."""

    __tablename__ = "exchanges"

    id: str = id_column("chat")
    run_id: str = Field(foreign_key="runs.id", ondelete="CASCADE", index=True)
    asked: str = Field(index=True)
    answered: str | None = Field(default=None, index=True)  # with the answer too
    is_claimed: bool = False  # a later request has gone on from here
    begins: int = 0  # how much of the run's text earlier exchanges had told
    left_at: int | None = None  # how much had been told, if the run then had to wait
