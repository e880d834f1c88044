"""What starts a run, and what a webhook source must do to make one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel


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
