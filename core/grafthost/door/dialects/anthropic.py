"""Anthropic's Messages API."""

import json
from collections.abc import AsyncIterator
from typing import Any

from grafthost.door.dialects.anthropic_request import MessagesRequest
from grafthost.door.dialects.base import Answer, Dialect, ToolCall, event, own_id
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.door.replies import Reply
from grafthost.errors import GraftError

_CUT_SHORT = {"length": "max_tokens", "content_filter": "refusal"}
_ERRORS = {
    401: "authentication_error", 403: "permission_error", 404: "not_found_error",
    413: "request_too_large", 429: "rate_limit_error", 503: "overloaded_error",
}  # fmt: skip
# Clients drop thinking that is unsigned. The provider's own signature stays with the host.
_SIGNATURE = "graft"


class Messages(Dialect):
    def __init__(self, body: Json, recollection: Recollection) -> None:
        request = MessagesRequest.admit(body)
        self.chat = request.for_chat()
        self._shows_thought = request.thinks

    def whole(self, completion: Json) -> Json:
        answer = Answer(completion)
        content = [_thinking(answer.thought)] if answer.thought and self._shows_thought else []
        if answer.text or not answer.calls:
            content.append({"type": "text", "text": answer.text})
        content += map(_tool_use, answer.calls)
        return _message(completion) | _end(answer) | {"content": content, "usage": _usage(answer)}

    async def stream(self, reply: Reply) -> AsyncIterator[str]:
        yield _event("message_start", message=_message(await reply.head()))
        index = 0
        if self._shows_thought and (thought := await reply.thought()):
            yield _start(index, _thinking("") | {"signature": ""})
            yield _delta(index, "thinking_delta", thinking=thought)
            yield _delta(index, "signature_delta", signature=_SIGNATURE) + _stop(index)
            index += 1
        opening = _start(index, {"type": "text", "text": ""})
        async for text in reply.words():
            yield opening + _delta(index, "text_delta", text=text)
            opening = ""
        answer = Answer(await reply.completion())
        if not opening or not answer.calls:
            yield opening + _stop(index)
            index += 1
        for place, call in enumerate(answer.calls, index):
            yield _start(place, _tool_use(call) | {"input": {}})
            yield _delta(place, "input_json_delta", partial_json=json.dumps(call.parsed))
            yield _stop(place)
        yield _event("message_delta", delta=_end(answer), usage=_usage(answer))
        yield _event("message_stop")

    @staticmethod
    def error(error: GraftError) -> Json:
        other = "invalid_request_error" if error.status < 500 else "api_error"
        described = {"type": _ERRORS.get(error.status, other), "message": str(error)}
        return {"type": "error", "error": described}

    def interruption(self, error: GraftError) -> str:
        return event(self.error(error), named=True)


def _message(head: Json) -> Json:
    return {
        "id": own_id("msg", head),
        "type": "message",
        "role": "assistant",
        "model": head["model"],
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},  # a stream's last delta has the figures
    }


def _thinking(thought: str) -> Json:
    return {"type": "thinking", "thinking": thought, "signature": _SIGNATURE}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed}


def _end(answer: Answer) -> Json:
    reason = _CUT_SHORT.get(answer.finish, "tool_use" if answer.calls else "end_turn")
    return {"stop_reason": reason, "stop_sequence": None}


def _usage(answer: Answer) -> Json:
    return {
        "input_tokens": answer.input_tokens - answer.cached_tokens - answer.cache_writes,
        "cache_creation_input_tokens": answer.cache_writes,
        "cache_read_input_tokens": answer.cached_tokens,
        "output_tokens": answer.output_tokens,
    }


def _start(index: int, block: Json) -> str:
    return _event("content_block_start", index=index, content_block=block)


def _delta(index: int, kind: str, **fields: str) -> str:
    return _event("content_block_delta", index=index, delta={"type": kind, **fields})


def _stop(index: int) -> str:
    return _event("content_block_stop", index=index)


def _event(kind: str, **fields: Any) -> str:
    return event({"type": kind, **fields}, named=True)
