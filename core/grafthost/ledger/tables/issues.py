"""What has been made of a forge's issues."""

from typing import Any

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import json_column


class TrackedIssue(SQLModel, table=True):
    """It outlives its run, which retention may delete, so that no issue is started twice."""

    __tablename__ = "tracked_issues"

    repo: str = Field(primary_key=True)  # a digest of the team and the repo, however it is spelt
    number: int = Field(primary_key=True)
    digest: str  # of the text that was triaged
    triage: dict[str, Any] = json_column()
    run_id: str | None = None
