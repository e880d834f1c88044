"""An agent in the place of a model, for any client of OpenAI's or Anthropic's APIs."""

import time
from collections.abc import Callable

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, JsonValue

from grafthost.common.formats import validate
from grafthost.door import model_routes
from grafthost.door.chat import Message, StreamOptions
from grafthost.door.dialects.base import Dialect
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.door.replies import Reply
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Exchange, Run, RunStatus
from grafthost.triggers.payloads import paragraphs
from grafthost.web.access import host_of
from grafthost.web.api.common import agent_named
from grafthost.web.protocols import answers
from grafthost.web.protocols.conversations import GO_ON, Conversation
from grafthost.web.protocols.streams import UNBUFFERED, kept_alive

PREFIX = "agent/"


class Envelope(BaseModel):
    """What the three APIs say beside the conversation, before they are translated."""

    model: str = Field(pattern=rf"^{PREFIX}[\w.-]{{1,64}}$")
    previous_response_id: str | None = Field(None, pattern=r"^\w{1,64}$")
    user: JsonValue = None
    safety_identifier: JsonValue = None
    metadata: Json | None = None

    @property
    def person(self) -> JsonValue:
        names = [self.user, self.safety_identifier, (self.metadata or {}).get("user_id")]
        return names if any(names) else None


class Chat(BaseModel):
    """The rest, such as tools and temperature, is the agent's own business."""

    messages: list[Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


async def converse(request: Request, api: type[Dialect], body: Json) -> Response:
    envelope = validate(Envelope, body, "the request")
    agent = await agent_named(request, envelope.model.removeprefix(PREFIX))
    previous = envelope.previous_response_id
    dialect = api(body, Recollection(conversations={previous: []} if previous else {}))
    chat = validate(Chat, dialect.chat, "the request")
    conversation = Conversation(
        request, agent, chat.messages, envelope.person, previous and _renamed(previous)
    )
    exchange = await conversation.open()
    head = {
        "id": exchange.id.replace("chat_", "chatcmpl-"),
        "created": int(time.time()),
        "model": envelope.model,
    }

    def say(text: str, **role: str) -> None:
        choice = {"index": 0, "delta": {"content": text, **role}}
        reply.add(head | {"object": "chat.completion.chunk", "choices": [choice]})

    reply = Reply(_complete(conversation, exchange, head, say if chat.stream else None))
    say("", role="assistant")  # so that a stream begins at once, however long the agent thinks
    response = await model_routes.answer(dialect, reply)
    response.headers["graft-run"] = exchange.run_id
    if isinstance(response, StreamingResponse):
        response.headers.update(UNBUFFERED)
        response.body_iterator = kept_alive(response.body_iterator)
    return response


async def _complete(
    conversation: Conversation, exchange: Exchange, head: Json, say: Callable[[str], None] | None
) -> Json:
    request, pieces = conversation.request, []
    async for item in host_of(request).live.follow(exchange.run_id, exchange.begins):
        if isinstance(item, Run):
            run = item
        elif say:
            say(item)
            pieces.append(item)
    told = "".join(pieces)
    if run.status in UNENDED:
        wait = await answers.wait_of(request, run)
        # With the id, no two runs that wait for one budget leave the same history.
        advice = f"Say `{GO_ON}` afterwards, for the answer of {run.id}."
        said = paragraphs(told, f"{wait.words} {advice}")
    elif run.status != RunStatus.SUCCEEDED:
        raise answers.failure(run)
    elif told:
        said = told + answers.transcript(run)[len(run.emitted) :]
    else:
        said = answers.answer(run)
    await conversation.close(exchange, said, run)
    message = {"role": "assistant", "content": said}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    return head | {"object": "chat.completion", "choices": [choice], "usage": _usage(run)}


def _renamed(response_id: str) -> str:
    return response_id.replace("resp_", "chat_")


def _usage(run: Run) -> Json:
    """These APIs have no way to say that a figure is unknown."""
    read, written = ((run.usage or {}).get(f"{side}_tokens") or 0 for side in ("input", "output"))
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
