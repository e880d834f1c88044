"""What an agent's evals said of its commits."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import now, prose_column


class Verdict(SQLModel, table=True):
    __tablename__ = "verdicts"

    agent_id: str = Field(primary_key=True, foreign_key="agents.id", ondelete="CASCADE")
    commits: str = Field(primary_key=True)  # a digest of the agent's and its skills'
    failure: str | None = prose_column(default=None)  # None for a pass
    created_at: datetime = Field(default_factory=now)
