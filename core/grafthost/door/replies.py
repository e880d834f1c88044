"""A model's answer as it arrives, from the Router or, in a replay, from the journal."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator

from grafthost.door.models import Json
from grafthost.door.requests import result
from grafthost.ledger.tables import Call


class Reply:
    """Each way of reading it starts from the beginning, and raises where the call failed."""

    def __init__(self, call: asyncio.Future[Call], on_completion: Callable[[Json], None]) -> None:
        self._call = call
        self._on_completion = on_completion
        self._chunks: list[Json] = []
        self._news = asyncio.Event()
        call.add_done_callback(self._end)

    def add(self, chunk: Json) -> None:
        self._chunks.append(chunk)
        self._news.set()

    async def completion(self) -> Json:
        completion: Json = await result(self._call)
        return completion

    async def chunks(self) -> AsyncIterator[Json]:
        position = 0
        while position < len(self._chunks) or not self._call.done():
            if position < len(self._chunks):
                yield self._chunks[position]
                position += 1
            else:
                self._news.clear()
                await self._news.wait()
        completion = await self.completion()
        for chunk in () if self._chunks else _as_chunks(completion):
            yield chunk

    async def head(self) -> Json:
        """The first chunk, which has the completion's `id`, `created` and `model`."""
        return await anext(self.chunks())

    async def thought(self) -> str:
        """The reasoning that comes before the first word."""
        pieces = []
        async for delta in self._deltas():
            pieces.append(delta.get("reasoning_content") or "")
            if text_of(delta):
                break
        return "".join(pieces)

    async def words(self) -> AsyncIterator[str]:
        async for delta in self._deltas():
            if text := text_of(delta):
                yield text

    async def _deltas(self) -> AsyncIterator[Json]:
        async for chunk in self.chunks():
            for choice in chunk["choices"]:
                if not choice.get("index"):
                    yield choice["delta"]

    def _end(self, call: asyncio.Future[Call]) -> None:
        if not call.cancelled() and not call.exception():
            self._on_completion(call.result().response)
        self._news.set()


def text_of(message: Json) -> str:
    """A model that declines says so in a field that only OpenAI's chat API has."""
    extras = message.get("provider_specific_fields") or {}
    return message.get("content") or message.get("refusal") or extras.get("refusal") or ""


def _as_chunks(completion: Json) -> Iterator[Json]:
    head = {name: completion[name] for name in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for choice in completion["choices"]:
        delta = {name: value for name, value in choice["message"].items() if value is not None}
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        said = {"index": choice["index"], "delta": delta, "logprobs": choice.get("logprobs")}
        end = {"index": choice["index"], "delta": {}, "finish_reason": choice["finish_reason"]}
        yield head | {"choices": [said]}
        yield head | {"choices": [end]}
    yield head | {"choices": [], "usage": completion["usage"]}
