"""What Graft stores. A change here needs a migration beside it."""

import os
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class Prose(sa.TypeDecorator[str]):
    """Text from outside, which may hold the one character that PostgreSQL refuses."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{SYMBOL FOR NULL}")


def now() -> datetime:
    return datetime.now(UTC)


def _id(prefix: str) -> Any:
    """Ids sort by age, so they serve as cursors too."""
    return Field(
        primary_key=True,
        default_factory=lambda: f"{prefix}_{time.time_ns() // 1000:013x}{os.urandom(4).hex()}",
    )


def _json(**default: Any) -> Any:
    return Field(sa_type=sa.JSON, **default)


def _prose(**default: Any) -> Any:
    return Field(sa_type=Prose, **default)


class Role(StrEnum):
    ADMIN = "admin"
    REVIEWER = "reviewer"
    CALLER = "caller"
    VIEWER = "viewer"


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"  # for a person, or for an agent that waits for one
    UNCERTAIN = "uncertain"
    PARKED = "parked"  # for a fix
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ABORTED = "aborted"


class RepairStatus(StrEnum):
    WORKING = "working"
    STAGED = "staged"
    GAVE_UP = "gave_up"
    SUPERSEDED = "superseded"


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"


class Delivery(StrEnum):
    """How far the approved act has got."""

    DUE = "due"
    DONE = "done"
    FAILED = "failed"


class Effect(StrEnum):
    """How far a write to the outside has got."""

    HELD = "held"
    PREPARED = "prepared"  # it may have been sent
    COMMITTED = "committed"
    DELEGATED = "delegated"  # to another agent, whose own journal says more


class Token(SQLModel, table=True):
    __tablename__ = "tokens"

    id: str = _id("tok")
    name: str = _prose()
    role: str
    digest: str = Field(unique=True)
    created_at: datetime = Field(default_factory=now)


class Agent(SQLModel, table=True):
    __tablename__ = "agents"

    id: str = _id("agt")
    name: str = Field(unique=True)
    url: str
    ref: str | None = None
    path: str = ""
    entry: str | None = None
    # False for a repo that was only tried with `graft run`: no fallback, parking or repair.
    registered: bool = True
    grants: dict[str, Any] = _json(default_factory=dict)
    needs: dict[str, Any] = _json(default_factory=dict)
    head: str | None = None
    problem: str | None = _prose(default=None)
    # Names the commits last seen and how they fared, so that only news is written.
    condition: str | None = None
    last_good: dict[str, Any] | None = _json(default=None)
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


class Secret(SQLModel, table=True):
    __tablename__ = "secrets"

    name: str = Field(primary_key=True)
    sealed: str
    created_at: datetime = Field(default_factory=now)


class Thread(SQLModel, table=True):
    __tablename__ = "threads"

    agent_id: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)  # of its name, which a sender chooses
    state: Any = _json(default=None)


class Hook(SQLModel, table=True):
    __tablename__ = "hooks"

    id: str = _id("hook")
    agent_id: str = Field(foreign_key="agents.id", ondelete="CASCADE", index=True)
    source: str
    sealed_secret: str
    events: list[str] = _json(default_factory=list)
    created_at: datetime = Field(default_factory=now)


class Run(SQLModel, table=True):
    __tablename__ = "runs"
    __table_args__ = (sa.Index(None, "agent", "id"), sa.Index(None, "status", "id"))

    id: str = _id("run")
    agent_id: str
    agent: str
    event: dict[str, Any] = _json()
    dedupe_key: str | None = Field(default=None, unique=True)
    # The run that called this one, the first in that chain, and the model calls that they share.
    parent_id: str | None = Field(default=None, index=True)
    root_id: str | None = Field(default=None, index=True)
    depth: int = 0
    allowance: int = 0
    status: str = RunStatus.QUEUED
    # Counts the times it was queued, and names its workflow.
    attempt: int = 1
    # Counts the times it was started. Only the newest start may write a result.
    epoch: int = 0
    release: dict[str, Any] | None = _json(default=None)
    fallback: str | None = _prose(default=None)
    output: Any = _json(default=None)
    emitted: str = _prose(default="")
    error: str | None = _prose(default=None)
    error_kind: str | None = None
    log: str = _prose(default="")
    notes: list[str] = _json(default_factory=list)
    refusals: list[str] = _json(default_factory=list)
    usage: dict[str, Any] | None = _json(default=None)
    created_at: datetime = Field(default_factory=now)
    started_at: datetime | None = None
    finished_at: datetime | None = None


class Call(SQLModel, table=True):
    """The journal: one row for each thing asked at the door."""

    __tablename__ = "calls"

    id: str = _id("call")
    owner: str = Field(index=True)  # a run or a repair
    epoch: int
    kind: str
    digest: str  # what a replay matches it by
    effect: str | None = None
    is_acknowledged: bool = False  # a person knows that replays no longer ask for it
    request: Any = _json()
    response: Any = _json(default=None)
    # An error without a kind is an interruption, which a replay does not repeat.
    error: str | None = _prose(default=None)
    error_kind: str | None = None
    error_status: int | None = None
    route: dict[str, Any] | None = _json(default=None)
    usage: dict[str, Any] | None = _json(default=None)
    seconds: float = 0
    created_at: datetime = Field(default_factory=now)


class Repair(SQLModel, table=True):
    __tablename__ = "repairs"

    id: str = _id("rep")
    agent_id: str = Field(index=True)
    agent: str
    # Names the commits and the failure, so that each is repaired once. Cleared when superseded.
    fingerprint: str | None = Field(unique=True)
    failure: dict[str, Any] = _json()
    status: str = Field(default=RepairStatus.WORKING, index=True)
    attempt: int = 1
    note: str | None = _prose(default=None)
    approval_id: str | None = None
    created_at: datetime = Field(default_factory=now)


class Approval(SQLModel, table=True):
    __tablename__ = "approvals"

    id: str = _id("apr")
    kind: str
    agent_id: str = Field(index=True)
    agent: str
    run_id: str | None = Field(default=None, index=True)
    summary: str = _prose()
    # Exactly what the reviewer is shown and what will be done. `digest` covers all of it.
    subject: dict[str, Any] = _json()
    digest: str
    status: str = Field(default=ApprovalStatus.PENDING, index=True)
    decided_by: str | None = _prose(default=None)
    decided_at: datetime | None = None
    comment: str | None = _prose(default=None)
    dropped: list[str] = _json(default_factory=list)  # parked runs, to abort once it is published
    signed: dict[str, str] | None = _json(default=None)
    link: str | None = None  # to the pull request, if it went as one
    delivery: str | None = Field(default=None, index=True)
    attempt: int = 1
    error: str | None = _prose(default=None)
    created_at: datetime = Field(default_factory=now)
