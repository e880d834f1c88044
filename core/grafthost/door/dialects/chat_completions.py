"""OpenAI's chat completions, which need no translation."""

from collections.abc import AsyncIterator

from grafthost.door.dialects.base import Dialect, event
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.door.replies import Reply


class ChatCompletions(Dialect):
    def __init__(self, body: Json, recollection: Recollection) -> None:
        self.chat = body

    def whole(self, completion: Json) -> Json:
        return completion

    async def stream(self, reply: Reply) -> AsyncIterator[str]:
        wants_usage = (self.chat.get("stream_options") or {}).get("include_usage")
        async for chunk in reply.chunks():
            if chunk["choices"] or wants_usage:
                yield event(chunk)
        yield "data: [DONE]\n\n"
