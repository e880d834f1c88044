"""What the chat services share: who may talk, and what is said back."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import Field

from grafthost.chat import sending
from grafthost.chat.answer_text import answer_text
from grafthost.chat.sending import Post, Receipt
from grafthost.chat.splitting import split
from grafthost.common.formats import Strict
from grafthost.errors import Unavailable
from grafthost.ledger.tables import RunStatus
from grafthost.settings.signals import SECRET_NAME
from grafthost.triggers.events import Event
from grafthost.triggers.options import Names
from grafthost.triggers.source import (
    Answer,
    Delivery,
    Endpoint,
    Happening,
    Reply,
    Sender,
    WebhookSource,
)

SAMPLE = "0"  # where a sample is said, which is no id at any service
_WAITS = "This needs a person's decision first. The answer will follow here."
NOTICES: dict[str, str] = {
    RunStatus.WAITING: _WAITS,
    RunStatus.UNCERTAIN: _WAITS,
    RunStatus.PARKED: "I cannot answer just now. Your message is kept until I can.",
    RunStatus.FAILED: "Something went wrong, so there is no answer.",
    RunStatus.ABORTED: "This was stopped, so there is no answer.",
}


SecretName = Annotated[str, Field(pattern=f"^{SECRET_NAME}$", max_length=100)]


class ChatOptions(Strict):
    allow: Names = []


Options = TypeVar("Options", bound=ChatOptions)


class Message(NamedTuple):
    identity: str
    sender: str
    # What else `allow` may name, such as the workspace, by what it is called.
    places: dict[str, Any]
    thread: tuple[Any, ...]
    text: str
    payload: Any
    reply_to: dict[str, Any] | None  # None for a sample, which has nobody to answer
    type: str = "message"


class Channel(WebhookSource[Options]):
    limit: ClassVar[int]  # of one message's length
    runs_per_thread = 600  # in an hour. A busy channel may be one thread.
    replies_when = tuple(RunStatus(each) for each in (RunStatus.SUCCEEDED, *NOTICES))

    def __init__(self, api_url: str) -> None:
        self.api_url = api_url

    @abstractmethod
    def escape(self, text: str) -> str:
        """Make an agent's words plain text, which mentions nobody."""

    @abstractmethod
    async def post_for(self, text: str, to: dict[str, Any], hook: Endpoint[Options]) -> Post:
        """The request that sends this escaped text."""

    @abstractmethod
    def read(self, status: int, said: Any) -> Receipt:
        """What the service's answer to that request means."""

    def admit(self, messages: Iterable[Message], hook: Endpoint[Options]) -> Delivery:
        allowed = {id.removeprefix("+") for id in hook.options.allow}  # as in a phone number
        happenings, refusals = [], []
        for each in messages:
            ids = {
                str(id): what for what, id in {"person": each.sender, **each.places}.items() if id
            }
            if allowed.isdisjoint(ids):
                choices = " or ".join(f"{id} (the {what})" for id, what in ids.items())
                refusals.append(
                    f"{each.sender} may not talk here. Add to the option `allow`: {choices}"
                )
            elif not each.text.strip():
                refusals.append(f"the message from {each.sender} has no text")
            else:
                happenings.append(self._happening(each))
        return Delivery(happenings, Answer(), "; ".join(dict.fromkeys(refusals)) or None)

    async def reply(self, reply: Reply, hook: Endpoint[Options]) -> None:
        await sending.send(reply, await self.posts(reply, hook), self.name, self.read)

    async def posts(self, reply: Reply, hook: Endpoint[Options]) -> list[Post]:
        parts = split(_words(reply), self.limit, self.escape)
        return [await self.post_for(part, reply.to, hook) for part in parts]

    def _happening(self, message: Message) -> Happening:
        event = Event(
            source=self.name,
            type=message.type,
            text=message.text.strip(),
            payload=message.payload,
            thread="/".join(str(part) for part in (self.name, *message.thread) if part),
        )
        sender = Sender((message.sender,))
        return Happening(event, message.identity, sender=sender, reply_to=message.reply_to)


def sample_sender(hook: Endpoint[Options]) -> str:
    return next(iter(hook.options.allow), "1").removeprefix("+")


async def token_in(name: str, hook: Endpoint[Options]) -> str:
    token = (await hook.read_secret(name)).strip()
    if not re.fullmatch(r"[\w.:|=+-]+", token, re.ASCII):
        raise Unavailable("credentials", f"the secret {name} must hold the token alone")
    return token


def _words(reply: Reply) -> str:
    """An error's own words are for the operator: they may name hosts, paths and grants."""
    if (run := reply.run) is None:
        return str(reply.to["text"])
    if reply.status != run.status:
        return ""  # it has moved on, and a later reply says where to
    if run.status in NOTICES:
        return f"{NOTICES[run.status]} ({run.id})"
    return answer_text(run.output, run.emitted, indent=2)
