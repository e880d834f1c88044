"""What the API takes and gives."""

import re
from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from grafthost.common.formats import Strict
from grafthost.grants import Grants, commands_for
from grafthost.ledger import tables
from grafthost.ledger.journal import Usage
from grafthost.repos.conventions.base import WebhookRoute
from grafthost.repos.failures import Failure
from grafthost.repos.locations import Location
from grafthost.repos.needs import Needs
from grafthost.repos.options import Schedule
from grafthost.repos.sources import UNCOMMITTED, Release, Source
from grafthost.triggers.events import Event

T = TypeVar("T")
Line = Annotated[str, Field(min_length=1, max_length=2048)]


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise ValueError("a name is up to 64 letters, digits, dots, dashes and underscores")
    return name


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None


class Draft(Location):
    uncommitted: bool = False  # take a folder's files as they are now

    @property
    def source(self) -> Source:
        source = super().source
        return source.model_copy(update={"ref": UNCOMMITTED}) if self.uncommitted else source


class NewAgent(Location):
    name: Annotated[str, AfterValidator(_plain_name)] | None = None
    team: str | None = None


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


class Agent(BaseModel):
    id: str
    name: str
    team: str
    description: str
    url: str
    ref: str | None
    path: str
    entry: str | None
    head: str | None
    last_good: str | None
    is_paused: bool
    pinned: str | None
    problem: str | None
    grants: Grants
    lacks: list[str]  # the commands that would grant what its manifest asks for
    notes: list[str]
    schedules: list[Schedule]
    webhooks: list[WebhookRoute]  # which its manifest expects the operator to add
    created_at: datetime

    @classmethod
    def of(cls, row: tables.Agent) -> Self:
        needs, granted = Needs.model_validate(row.needs), Grants.model_validate(row.grants)
        lacks = commands_for(row.name, needs.requests.unmet_by(granted), needs.requests.hosts)
        derived = {
            "last_good": _commit(row.last_good),
            "pinned": _commit(row.pinned),
            "schedules": [*needs.schedules, *row.schedules],
            "lacks": lacks,
        }
        return cls.model_validate({**vars(row), **dict(needs), **derived})


class AddedAgent(Agent):
    why_no_push: str | None  # None if a repair could be pushed


class Run(BaseModel):
    id: str
    agent: str
    team: str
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
    retries: int
    parent_id: str | None
    root_id: str | None
    step: str | None
    forked_from: str | None
    suspicion: str | None
    notes: list[str]
    refusals: list[str]
    emitted: str
    log: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, row: tables.Run) -> Self:
        return cls.model_validate({**vars(row), "commit": _commit(row.release)})


class Repair(BaseModel):
    id: str
    agent: str
    team: str
    status: tables.RepairStatus
    failure: Failure
    attempt: int
    usage: Usage
    note: str | None
    approval_id: str | None
    created_at: datetime


def _commit(release: dict[str, Any] | None) -> str | None:
    return release["pins"][0]["commit"] if release else None
