"""Agents, and what belongs to them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import DEFAULT_TEAM, id_column, json_column, now, prose_column


class Agent(SQLModel, table=True):
    __tablename__ = "agents"
    __table_args__ = (sa.UniqueConstraint("name", "team"),)

    id: str = id_column("agt")
    name: str
    team: str = DEFAULT_TEAM
    url: str
    ref: str | None = None
    path: str = ""
    entry: str | None = None
    # False for a repo that was only tried with `graft run`: no fallback, parking or repair.
    registered: bool = True
    grants: dict[str, Any] = json_column(default_factory=dict)
    policy: dict[str, Any] = json_column(default_factory=dict)  # where it differs from its team's
    is_paused: bool = False
    pinned: dict[str, Any] | None = json_column(default=None)  # a release that serves regardless
    # The operator's, beside the manifest's.
    schedules: list[dict[str, Any]] = json_column(default_factory=list)
    needs: dict[str, Any] = json_column(default_factory=dict)
    head: str | None = None
    problem: str | None = prose_column(default=None)
    # Names the commits last seen and how they fared, so that only news is written.
    condition: str | None = None
    last_good: dict[str, Any] | None = json_column(default=None)
    # Whether `last_good` has completed a run, and not only loaded.
    proven: bool = False
    # When the ref checks behind `head` and `last_good` began: a slow run must not undo newer news.
    head_seen_at: datetime = Field(default_factory=now)
    last_good_seen_at: datetime = Field(default_factory=now)
    created_at: datetime = Field(default_factory=now)


class Snapshot(SQLModel, table=True):
    """A git pack of one commit without its history, safe from force-pushes and lost disks."""

    __tablename__ = "snapshots"

    owner: str = Field(primary_key=True)  # an agent, for its last good release, or an approval
    commit: str = Field(primary_key=True, index=True)
    pack: bytes


class SpentKey(SQLModel, table=True):
    """All that retention leaves of a run: that its delivery must not run again."""

    __tablename__ = "spent_keys"

    key: str = Field(primary_key=True)
    agent_id: str = Field(foreign_key="agents.id", ondelete="CASCADE", index=True)
    run_id: str
