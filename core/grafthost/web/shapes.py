"""What the API takes and gives."""

from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, Field

from grafthost.formats import Strict
from grafthost.ledger import tables
from grafthost.ledger.journal import Usage
from grafthost.repair.records import Patch
from grafthost.repos.failures import Failure
from grafthost.repos.sources import UNCOMMITTED, Release, Source
from grafthost.triggers.events import Event

T = TypeVar("T")
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Line = Annotated[str, Field(min_length=1, max_length=2048)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None


class Location(Strict):
    url: Line
    ref: str | None = Field(None, max_length=255, pattern="^[^:]*$")
    path: str | None = Field(None, max_length=1024)
    entry: str | None = Field(None, max_length=255, pattern=r"^[\w./-]+(:[\w.]+)?$")

    @property
    def source(self) -> Source:
        return Source.of(self.url, self.ref, self.path).model_copy(update={"entry": self.entry})


class Draft(Location):
    uncommitted: bool = False  # take a folder's files as they are now

    @property
    def source(self) -> Source:
        source = super().source
        return source.model_copy(update={"ref": UNCOMMITTED}) if self.uncommitted else source


class NewAgent(Location):
    name: Name | None = None


class NewRun(Strict):
    text: str | None = None
    payload: Any = None
    thread: Line | None = None

    @property
    def event(self) -> Event:
        return Event(
            source="api",
            type="message",
            text=self.text or "",
            payload=self.payload,
            thread=self.thread,
        )


class NewTrial(NewRun):
    repo: Draft


class NewHook(Strict):
    source: Line
    secret: Line
    events: list[Line] | None = None


class NewToken(Strict):
    name: Line
    role: tables.Role


class Decision(Strict):
    digest: Line
    comment: str | None = Field(None, max_length=100_000)


class Agent(BaseModel):
    name: str
    url: str
    ref: str | None
    path: str
    entry: str | None
    head: str | None
    last_good: str | None
    problem: str | None
    created_at: datetime

    @classmethod
    def of(cls, row: tables.Agent) -> Self:
        return cls.model_validate({**vars(row), "last_good": _commit(row.last_good)})


class Run(BaseModel):
    id: str
    agent: str
    status: tables.RunStatus
    output: Any
    error: str | None
    error_kind: str | None
    commit: str | None
    fallback: str | None
    usage: Usage | None
    event: Event
    release: Release | None
    attempt: int
    emitted: str
    log: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, row: tables.Run) -> Self:
        return cls.model_validate({**vars(row), "commit": _commit(row.release)})


class Approval(Patch):
    id: str
    kind: str
    agent: str
    status: tables.ApprovalStatus
    digest: str
    summary: str
    decided_by: str | None
    decided_at: datetime | None
    comment: str | None
    delivery: tables.Delivery | None
    error: str | None
    created_at: datetime

    @classmethod
    def of(cls, row: tables.Approval) -> Self:
        return cls.model_validate({**row.subject, **vars(row)})


class Repair(BaseModel, from_attributes=True):
    id: str
    agent: str
    status: tables.RepairStatus
    failure: Failure
    note: str | None
    approval_id: str | None
    created_at: datetime


class Hook(BaseModel):
    id: str
    path: str
    url: str | None
    source: str
    events: list[str]

    @classmethod
    def of(cls, row: tables.Hook, public_url: str | None) -> Self:
        path = f"/hooks/{row.id}"
        url = public_url and public_url.rstrip("/") + path
        return cls.model_validate({**vars(row), "path": path, "url": url})


class Token(BaseModel, from_attributes=True):
    id: str
    name: str
    role: tables.Role
    created_at: datetime


class IssuedToken(Token):
    token: str


def _commit(release: dict[str, Any] | None) -> str | None:
    return release["pins"][0]["commit"] if release else None
