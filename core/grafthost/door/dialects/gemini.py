"""Gemini's generateContent."""

import json
from collections.abc import AsyncIterator

from grafthost.door.dialects import gemini_schemas
from grafthost.door.dialects.base import Answer, Dialect, event, own_id
from grafthost.door.dialects.gemini_request import GenerateRequest
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.door.replies import Reply
from grafthost.errors import GraftError

_CUT_SHORT = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
_ERRORS = {
    401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 408: "DEADLINE_EXCEEDED",
    424: "FAILED_PRECONDITION", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE",
}  # fmt: skip


class GenerateContent(Dialect):
    """The body must also hold `model` and `version`, which this API puts in the path."""

    def __init__(self, body: Json, recollection: Recollection) -> None:
        request = GenerateRequest.admit(body)
        self.chat = request.for_chat()
        self._options = request.generation_config
        schema = self._options.wanted
        self._wrapped = bool(schema and gemini_schemas.needs_wrapping(schema))

    def whole(self, completion: Json) -> Json:
        answer = Answer(completion)
        return _last(completion, self._thinking(answer.thought) + self._text(answer))

    async def stream(self, reply: Reply) -> AsyncIterator[str]:
        head = await reply.head()
        if thinking := self._thinking(await reply.thought()):
            yield event(_response(head, thinking))
        if not self._wrapped:
            async for text in reply.words():
                yield event(_response(head, [{"text": text}]))
        completion = await reply.completion()
        yield event(_last(completion, self._text(Answer(completion)) if self._wrapped else []))

    @staticmethod
    def error(error: GraftError) -> Json:
        status = _ERRORS.get(error.status, "INVALID_ARGUMENT" if error.status < 500 else "INTERNAL")
        return {"error": {"code": error.status, "message": str(error), "status": status}}

    def interruption(self, error: GraftError) -> str:
        return f"{json.dumps(self.error(error))}\n\n"  # as Google does: bare, and not an event

    def _thinking(self, thought: str) -> list[Json]:
        shown = thought and self._options.thinking_config.include_thoughts
        return [{"text": thought, "thought": True}] if shown else []

    def _text(self, answer: Answer) -> list[Json]:
        bare = self._options.response_mime_type == "text/x.enum"
        text = gemini_schemas.unwrap(answer.text, bare=bare) if self._wrapped else answer.text
        return [{"text": text}] if text else []


class StreamGenerateContent(GenerateContent):
    def __init__(self, body: Json, recollection: Recollection) -> None:
        super().__init__(body, recollection)
        self.chat["stream"] = True


def _response(head: Json, parts: list[Json], **candidate: str) -> Json:
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, **candidate}],
        "modelVersion": head["model"],
        "responseId": own_id("gen", head),
    }


def _last(completion: Json, parts: list[Json]) -> Json:
    answer = Answer(completion)
    calls = [
        {"functionCall": {"id": call.id, "name": call.name, "args": call.parsed}}
        for call in answer.calls
    ]
    usage = {
        "promptTokenCount": answer.input_tokens,
        "cachedContentTokenCount": answer.cached_tokens,
        "candidatesTokenCount": answer.output_tokens - answer.reasoning_tokens,
        "thoughtsTokenCount": answer.reasoning_tokens,
        "totalTokenCount": answer.input_tokens + answer.output_tokens,
    }
    reason = _CUT_SHORT.get(answer.finish, "STOP")
    response = _response(completion, parts + calls or [{"text": ""}], finishReason=reason)
    return response | {"usageMetadata": usage}
