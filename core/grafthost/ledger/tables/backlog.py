"""What has been made of a forge's issues, and of a team's heartbeats."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import json_column, now


class TrackedIssue(SQLModel, table=True):
    """It outlives its run, which retention may delete, so that no issue is started twice."""

    __tablename__ = "tracked_issues"

    repo: str = Field(primary_key=True)  # a digest of the team and the repo, however it is spelt
    number: int = Field(primary_key=True)
    digest: str  # of the text that was triaged
    triage: dict[str, Any] = json_column()
    run_id: str | None = None


class Pulse(SQLModel, table=True):
    """What one team's heartbeat remembers."""

    __tablename__ = "pulses"

    team: str = Field(primary_key=True)
    scheduled_at: datetime = Field(default_factory=now)  # the next beat is the first after this
    told: dict[str, float] = json_column(default_factory=dict)  # each cause, with its Unix time
    heads: dict[str, str] = json_column(default_factory=dict)  # of the repos that are watched
    goals: list[str] = json_column(default_factory=list)  # suggested, and not known to have ended
    last_brief: dict[str, Any] | None = json_column(default=None)
