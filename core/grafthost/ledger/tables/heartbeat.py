"""What teams' heartbeats remember."""

from datetime import datetime
from typing import Any

from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import json_column, now


class Pulse(SQLModel, table=True):
    """What one team's heartbeat remembers."""

    __tablename__ = "pulses"

    team: str = Field(primary_key=True)
    scheduled_at: datetime = Field(default_factory=now)  # the next beat is the first after this
    told: dict[str, float] = json_column(default_factory=dict)  # each cause, with its Unix time
    heads: dict[str, str] = json_column(default_factory=dict)  # of the repos that are watched
    goals: list[str] = json_column(default_factory=list)  # suggested, and not known to have ended
    last_brief: dict[str, Any] | None = json_column(default=None)
