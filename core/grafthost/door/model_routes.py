"""The model APIs that the door speaks."""

import asyncio
import json
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from grafthost.door import model_calls
from grafthost.door.models import TIERS, Json
from grafthost.door.requests import admit, describe, result, visit_of
from grafthost.errors import GraftError


async def _chat_completions(request: Request) -> Response:
    visit, body = await admit(request)
    chunks: asyncio.Queue[Json | None] = asyncio.Queue()
    call = model_calls.chat(visit, body, chunks.put_nowait)
    call.add_done_callback(lambda _: chunks.put_nowait(None))
    # Wait for the first chunk, so that an early failure gets a status of its own.
    if (first := await chunks.get()) is None:
        return JSONResponse(await result(call))
    wants_usage = (body.get("stream_options") or {}).get("include_usage")

    async def events() -> AsyncIterator[str]:
        chunk: Json | None = first
        while chunk is not None:
            if chunk["choices"] or wants_usage:
                yield f"data: {json.dumps(chunk)}\n\n"
            chunk = await chunks.get()
        try:
            await result(call)
            yield "data: [DONE]\n\n"
        except GraftError as error:
            yield f"data: {json.dumps(describe(error))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


async def _models(request: Request) -> Response:
    names = dict.fromkeys([*(await visit_of(request)).models.names, *TIERS])
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "graft"} for name in names]
    return JSONResponse({"object": "list", "data": listed})


async def _chat(request: Request) -> Response:
    visit, body = await admit(request)

    def emit(chunk: Json) -> None:
        for choice in chunk["choices"][:1]:
            visit.emit(choice["delta"].get("content") or "")

    return JSONResponse(await result(model_calls.chat(visit, body, emit)))


async def _warm_up(request: Request) -> Response:
    """Lets a warm parent exercise its client's code. No model is called."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return JSONResponse({"object": "chat.completion", "choices": [choice], "usage": usage})


ROUTES = [
    Route("/graft/chat", _chat, methods=["POST"]),
    Route("/v1/chat/completions", _chat_completions, methods=["POST"]),
    Route("/v1/models", _models),
    Route("/warm-up/chat/completions", _warm_up, methods=["POST"]),
]
