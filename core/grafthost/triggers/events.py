"""What starts a run, and what a webhook source must do to make one."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from grafthost.errors import GraftError


class Event(BaseModel):
    source: str
    type: str
    text: str = ""
    payload: Any = None
    thread: str | None = None


class Delivery(NamedTuple):
    event: Event | None  # None for a ping, which starts nothing
    identity: str = ""  # the same in every repeat of one delivery
    topics: tuple[str, ...] = ()  # the names under which a hook's `events` may ask for it
    pushed: tuple[str, ...] | None = None  # for news of a push, the URLs of the repo


class WebhookSource(Protocol):
    name: str

    def receive(self, headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
        """Raises `Unauthorized`, before reading anything, unless the request proves the secret."""


def check_events(source: WebhookSource, events: Iterable[str]) -> None:
    """Refuse a near miss of a name in the source's optional `events`.

    Other unknown names pass, because senders add new ones.
    """
    known = getattr(source, "events", ())
    for kind in (name.partition(".")[0] for name in events):
        if kind not in known and (near := difflib.get_close_matches(kind.lower(), known, 1, 0.86)):
            raise GraftError(f"{source.name} has no event {kind!r}; did you mean {near[0]!r}?")
