"""What a kind of sender must do to turn its requests into events, and to be answered."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import Field

from grafthost.common.formats import Strict, parse_json
from grafthost.errors import GraftError, Refused
from grafthost.ledger.tables import Agent, Run, RunStatus
from grafthost.triggers.events import Event

Options = TypeVar("Options", bound=Strict)
ENDED = (RunStatus.SUCCEEDED, RunStatus.FAILED, RunStatus.ABORTED)


@dataclass(frozen=True)
class Incoming:
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)  # by lower-case name
    query: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"  # or GET, for a handshake

    def json(self) -> Any:
        return parse_json(self.body, "the webhook's body")


@dataclass(frozen=True)
class Endpoint(Generic[Options]):
    """One hook, as its source sees it."""

    id: str
    team: str
    url: str  # only a path, where the host has no `public_url`
    secret: str
    options: Options
    # Reads a secret of the team that an option names, or raises an error that says how to set it.
    read_secret: Callable[[str], Awaitable[str]]
    agent: Agent | None = None  # the one that owns it


class Sender(NamedTuple):
    names: tuple[str, ...] = ()  # whatever a hook's `senders` or `ignore` may call it: id, login
    is_bot: bool = False
    is_self: bool = False  # the account through which the hook's own agents speak


class Happening(NamedTuple):
    event: Event
    identity: str  # the same in every repeat, and made only of what the proof covers
    topics: tuple[str, ...] = ()  # its names in a hook's `events`, beside the event's type
    sender: Sender = Sender()
    reply_to: dict[str, Any] | None = None  # JSON that asks for a call of the source's `reply`
    pushed: tuple[str, ...] | None = None  # for news of a push, the URLs of the repo
    said: str = ""  # the words that the sender wrote, by which an agent's own act is known


class Answer(NamedTuple):
    body: Any = None  # JSON, or a string to send as plain text, or None for no body
    status: int = 200


class Delivery(NamedTuple):
    """All that one request holds. A handshake has only an answer."""

    happenings: Sequence[Happening] = ()
    answer: Answer | None = None  # in place of the 202 that names the runs
    skipped: str | None = None  # why the source itself passed something over
    afterwards: Callable[[], Awaitable[object]] | None = None  # lost if the host dies first
    answer_if_skipped: Answer | None = None  # where the hook took none of the happenings
    has_news: bool = False  # for a `PolledSource`: it is polled at once, even after a crash


async def _unsaved() -> None:
    """For a reply that is sent without the outbox."""


@dataclass
class Reply:
    id: str  # the same at every attempt
    run: Run | None  # as it is now
    to: dict[str, Any]
    # What a source notes here, such as the parts that it has sent, is there at the next attempt.
    progress: dict[str, Any]
    status: str = RunStatus.SUCCEEDED  # the run's, when it called for this reply
    save: Callable[[], Awaitable[object]] = _unsaved  # stores `progress` now


class TryLater(GraftError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class WebhookSource(ABC, Generic[Options]):
    name: ClassVar[str]
    options: type[Options]
    events: ClassVar[Sequence[str]] = ()  # the known ones, so that a near miss is refused
    # Set where the sender chooses the secret: what the operator must copy, and from where.
    issued_secret: ClassVar[str | None] = None
    replies_when: ClassVar[Sequence[RunStatus]] = ENDED
    runs_per_thread: ClassVar[int] = 60  # in an hour, unless the hook says otherwise
    needs_secret: ClassVar[bool] = True
    refusal_status: ClassVar[HTTPStatus] = HTTPStatus.UNAUTHORIZED
    is_pushed: ClassVar[bool] = True  # False where nothing calls the hook's URL

    def new_secret(self) -> str:
        return secrets.token_hex(24)  # Zoho takes no more than 50 characters

    @abstractmethod
    async def verify(self, request: Incoming, hook: Endpoint[Options]) -> None:
        """Raise `Unauthorized` unless the raw request proves `hook.secret`.

        During a rotation, this is called again with the older secret.
        """

    @abstractmethod
    async def receive(self, request: Incoming, hook: Endpoint[Options]) -> Delivery:
        """Read a verified request. The sender waits, so nothing slow belongs here."""

    @abstractmethod
    def instructions(self, hook: Endpoint[Options]) -> str:
        """What to paste where. It is shown beside the secret, and must not hold it."""

    def sample(self, hook: Endpoint[Options], text: str) -> Incoming:
        """A request as the sender would make it, new each time, which says `text`."""
        raise GraftError(f"only {self.name} itself can sign its requests, so send a test there")

    def check(self, hook: Endpoint[Options]) -> None:
        """Raise `GraftError` for a secret or options that could never work."""

    async def reply(self, reply: Reply, hook: Endpoint[Options]) -> None:
        """Send a run's result back. `Refused` is final, and any other `GraftError` is retried."""
        raise NotImplementedError


class Polling(Strict):
    every: float = Field(60, ge=1, le=86_400)  # seconds


Pace = TypeVar("Pace", bound=Polling)


class Found(NamedTuple):
    happenings: Sequence[Happening]
    cursor: dict[str, Any]  # stored once they are
    has_more: bool = False
    skipped: str | None = None


class PolledSource(WebhookSource[Pace]):
    is_pushed: ClassVar[bool] = False

    @abstractmethod
    async def poll(self, hook: Endpoint[Pace], cursor: dict[str, Any]) -> Found:
        """What is new. The first cursor is empty, and then all that exists is old."""

    async def verify(self, request: Incoming, hook: Endpoint[Pace]) -> None:
        raise Refused("this hook polls, and takes no requests")

    async def receive(self, request: Incoming, hook: Endpoint[Pace]) -> Delivery:
        return Delivery(has_news=True)
