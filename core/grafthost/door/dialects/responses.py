"""OpenAI's Responses API."""

import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Any

from grafthost.door.dialects.base import Answer, Dialect, event, own_id
from grafthost.door.dialects.responses_request import ResponsesRequest
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.door.replies import Reply
from grafthost.errors import GraftError

_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}
# A response repeats these from its request.
_ECHOED: Json = {
    "instructions": None, "max_output_tokens": None, "metadata": {}, "parallel_tool_calls": True,
    "previous_response_id": None, "reasoning": None, "store": True, "temperature": None,
    "text": {"format": {"type": "text"}}, "tool_choice": "auto", "tools": [], "top_p": None,
}  # fmt: skip


class Responses(Dialect):
    def __init__(self, body: Json, recollection: Recollection) -> None:
        self._request = ResponsesRequest.admit(body)
        self.chat = self._request.for_chat(recollection)
        self._recollection = recollection
        self._echo = _ECHOED | {name: body[name] for name in _ECHOED if body.get(name) is not None}
        self._shows_thought = bool(self._request.reasoning and self._request.reasoning.summary)
        self._sequence = itertools.count()

    def whole(self, completion: Json) -> Json:
        answer = Answer(completion)
        output = self._reasoning(completion, answer.thought)
        if answer.text or not answer.calls:
            output.append(_message(completion, answer.text))
        return self._finish(completion, output + _calls(completion))

    async def stream(self, reply: Reply) -> AsyncIterator[str]:
        head = await reply.head()
        yield self._event("created", response=self._response(head))
        yield self._event("in_progress", response=self._response(head))
        output = self._reasoning(head, await reply.thought())
        for item in output:
            yield "".join(self._reasoning_events(item))
        place = {"item_id": own_id("msg", head), "output_index": len(output), "content_index": 0}
        begun = False
        async for text in reply.words():
            if not begun:
                begun = True
                yield "".join(self._begin_message(head, place))
            yield self._event("output_text.delta", **place, delta=text, logprobs=[])
        completion = await reply.completion()
        calls = _calls(completion)
        if not begun and not calls:
            yield "".join(self._begin_message(head, place))
        if begun or not calls:
            output.append(_message(head, Answer(completion).text))
            yield "".join(self._end_message(output[-1], place))
        for index, call in enumerate(calls, len(output)):
            yield "".join(self._call_events(call, index))
        response = self._finish(completion, output + calls)
        yield self._event(response["status"], response=response)

    def interruption(self, error: GraftError) -> str:
        # The API documents the flat fields, and OpenAI's own client raises only for `error`.
        flat = {"type": "error", "code": error.kind, "message": str(error), "param": None}
        number = {"sequence_number": next(self._sequence)}
        return event(flat | number | self.error(error), named=True)

    def _response(self, head: Json) -> Json:
        return self._echo | {
            "id": own_id("resp", head),
            "object": "response",
            "created_at": head["created"],
            "model": head["model"],
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
        }

    def _finish(self, completion: Json, output: list[Json]) -> Json:
        answer, recollection = Answer(completion), self._recollection
        if self._request.store is not False:
            conversation = [*self._request.earlier(recollection), *self._request.input, *output]
            recollection.conversations[own_id("resp", completion)] = conversation
            recollection.items |= {item["id"]: item for item in output}
        reason = _CUT_SHORT.get(answer.finish)
        return self._response(completion) | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": answer.cached_tokens,
                    "cache_write_tokens": answer.cache_writes,
                },
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def _reasoning(self, head: Json, thought: str) -> list[Json]:
        summary = [{"type": "summary_text", "text": thought}]
        item = {"id": own_id("rs", head), "type": "reasoning", "summary": summary}
        return [item] if thought and self._shows_thought else []

    def _reasoning_events(self, item: Json) -> Iterator[str]:
        (part,) = item["summary"]
        place = {"item_id": item["id"], "output_index": 0, "summary_index": 0}
        yield self._event("output_item.added", output_index=0, item=item | {"summary": []})
        yield self._event("reasoning_summary_part.added", **place, part=part | {"text": ""})
        yield self._event("reasoning_summary_text.delta", **place, delta=part["text"])
        yield self._event("reasoning_summary_text.done", **place, text=part["text"])
        yield self._event("reasoning_summary_part.done", **place, part=part)
        yield self._event("output_item.done", output_index=0, item=item)

    def _begin_message(self, head: Json, place: Json) -> Iterator[str]:
        message = _message(head, "")
        empty = message | {"status": "in_progress", "content": []}
        yield self._event("output_item.added", output_index=place["output_index"], item=empty)
        yield self._event("content_part.added", **place, part=message["content"][0])

    def _end_message(self, message: Json, place: Json) -> Iterator[str]:
        (part,) = message["content"]
        yield self._event("output_text.done", **place, text=part["text"], logprobs=[])
        yield self._event("content_part.done", **place, part=part)
        yield self._event("output_item.done", output_index=place["output_index"], item=message)

    def _call_events(self, call: Json, index: int) -> Iterator[str]:
        place, arguments = {"item_id": call["id"], "output_index": index}, call["arguments"]
        empty = call | {"status": "in_progress", "arguments": ""}
        yield self._event("output_item.added", output_index=index, item=empty)
        yield self._event("function_call_arguments.delta", **place, delta=arguments)
        yield self._event(
            "function_call_arguments.done", **place, name=call["name"], arguments=arguments
        )
        yield self._event("output_item.done", output_index=index, item=call)

    def _event(self, kind: str, **fields: Any) -> str:
        head = {"type": f"response.{kind}", "sequence_number": next(self._sequence)}
        return event(head | fields, named=True)


def _message(head: Json, text: str) -> Json:
    return {
        "id": own_id("msg", head),
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
    }


def _calls(completion: Json) -> list[Json]:
    return [
        {
            "id": f"{own_id('fc', completion)}_{index}",
            "type": "function_call",
            "status": "completed",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for index, call in enumerate(Answer(completion).calls)
    ]
