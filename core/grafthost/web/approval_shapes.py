"""What the API takes and gives for approvals."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from grafthost.approvals.inbox import Vote
from grafthost.common.formats import Strict
from grafthost.decisions import Choices
from grafthost.ledger import tables

MAX_GROUP = 100


class Parked(BaseModel):
    id: str
    text: str
    created_at: datetime
    already_sent: list[str]  # if any, it runs again only when a person retries it
    is_dropped: bool  # an earlier reviewer chose to abort it, which a later one cannot undo


class Stakes(BaseModel):
    """What a pending patch bears on, as things stand now."""

    agent_is_down: bool
    parked: list[Parked]


class Approval(BaseModel, extra="allow"):
    """With the fields of its subject, which depend on its kind."""

    id: str
    kind: str
    agent: str
    team: str
    run: str | None
    status: tables.ApprovalStatus
    digest: str
    summary: str
    decided_by: str | None
    decided_at: datetime | None
    comment: str | None
    votes: list[Vote]
    # These three are only for one that is pending.
    reviewers: int | None = None  # how many must approve it
    expires_at: datetime | None = None
    stakes: Stakes | None = None
    signed: dict[str, str] | None
    link: str | None
    delivery: tables.Delivery | None
    error: str | None
    created_at: datetime

    @classmethod
    def of(cls, row: tables.Approval) -> Self:
        own = row.model_dump(include=set(cls.model_fields))
        return cls.model_validate(row.subject | own | {"run": row.run_id})


class Seen(Strict):
    digest: str = Field(max_length=200)


class Item(Seen):
    id: str = Field(pattern=r"^\w{1,64}$")


class Group(Choices):
    items: list[Item] = Field(min_length=1, max_length=MAX_GROUP)


class Outcome(BaseModel):
    """Of one decision in a group."""

    id: str
    status: int  # what deciding it alone would have answered
    approval: Approval | None = None
    error: str | None = None
