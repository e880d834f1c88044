"""Runs, and their journals."""

from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from grafthost.ledger.tables.columns import DEFAULT_TEAM, id_column, json_column, now, prose_column

_WRITES = sa.text("effect IS NOT NULL")


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # for a person, or for an agent that waits for one
    UNCERTAIN = "uncertain"
    PARKED = "parked"  # for a fix
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ABORTED = "aborted"


class Effect(StrEnum):
    """How far a write to the outside has got."""

    HELD = "held"
    PREPARED = "prepared"  # it may have been sent
    COMMITTED = "committed"
    DELEGATED = "delegated"  # to another agent, whose own journal says more


class Run(SQLModel, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        *(sa.Index(None, name, "id") for name in ("agent", "status", "team")),
        sa.Index(None, "agent", "status", "id"),
        sa.Index(None, "agent_id", "status"),
        sa.Index(None, "thread", "status"),
        sa.Index(None, "thread_name", "id"),
    )

    id: str = id_column("run")
    agent_id: str
    agent: str
    team: str = DEFAULT_TEAM
    event: dict[str, Any] = json_column()
    dedupe_key: str | None = Field(default=None, unique=True)
    traceparent: str | None = None  # the W3C header that came with its event
    hook_id: str | None = None
    # Where its hook sends word of it, and at which statuses.
    reply_to: list[dict[str, Any]] | None = json_column(default=None)
    # Names the agent and the event's thread, whose runs take turns. Place 0 has the turn.
    thread: str | None = None
    thread_name: str | None = prose_column(default=None)  # how that begins, to find it by
    place: int = 0
    forked_from: str | None = None
    model: str | None = None  # for all its calls, whichever they name
    # The run that called this one, and the first in that chain.
    parent_id: str | None = Field(default=None, index=True)
    root_id: str | None = Field(default=None, index=True)
    depth: int = 0
    step: str | None = None  # which of its parent's graph it takes, as a path from the root's
    graph: list[dict[str, Any]] | None = json_column(default=None)  # the steps that it runs
    status: str = RunStatus.QUEUED
    # Counts the times it was queued, and names its workflow.
    attempt: int = 1
    # Counts the times it was started. Only the newest start may write a result.
    epoch: int = 0
    retries: int = 0  # after failures that may pass
    release: dict[str, Any] | None = json_column(default=None)
    stages: list[Any] | None = json_column(default=None)  # each a `stages.Lap`
    fallback: str | None = prose_column(default=None)
    output: Any = json_column(default=None)
    emitted: str = prose_column(default="")
    error: str | None = prose_column(default=None)
    error_kind: str | None = None
    log: str = prose_column(default="")
    notes: list[str] = json_column(default_factory=list)
    refusals: list[str] = json_column(default_factory=list)
    # Why what it has read is not trusted. From then on each of its writes needs approval.
    suspicion: str | None = prose_column(default=None)
    usage: dict[str, Any] | None = json_column(default=None)
    created_at: datetime = Field(default_factory=now)
    started_at: datetime | None = None
    finished_at: datetime | None = None


class Call(SQLModel, table=True):
    """The journal: one row for each thing asked at the door."""

    __tablename__ = "calls"
    __table_args__ = (
        sa.Index("ix_calls_writes", "id", sqlite_where=_WRITES, postgresql_where=_WRITES),
    )

    id: str = id_column("call")
    owner: str = Field(index=True)  # a run or a repair
    epoch: int
    kind: str
    digest: str  # what a replay matches it by
    effect: str | None = None
    is_acknowledged: bool = False  # a person knows that replays no longer ask for it
    request: Any = json_column()
    response: Any = json_column(default=None)
    # An error without a kind is an interruption, which a replay does not repeat.
    error: str | None = prose_column(default=None)
    error_kind: str | None = None
    error_status: int | None = None
    guards: dict[str, Any] | None = json_column(default=None)  # what they found and did
    route: dict[str, Any] | None = json_column(default=None)
    usage: dict[str, Any] | None = json_column(default=None)
    seconds: float = 0
    created_at: datetime = Field(default_factory=now)
