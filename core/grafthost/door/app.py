"""The door's HTTP face: OpenAI's API for ordinary clients, and `/graft` for the `host` object."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from grafthost.door.models import TIERS, Json, ProviderError
from grafthost.door.visit import Visit
from grafthost.errors import GraftError, NotFound
from grafthost.formats import parse_json
from grafthost.listener import Listener

MAX_REQUEST_BYTES = 32 << 20
# Given the key and the connection's two ports, finds whose call it is, or raises.
Identify = Callable[[str, int, int], Awaitable[Visit]]


def door_for(identify: Identify) -> Listener:
    """Serves one worker's port."""
    app = Starlette(
        routes=_ROUTES,
        exception_handlers={GraftError: _refuse, ClientDisconnect: _refuse, 404: _unknown},
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.identify = identify
    return Listener(app, keep_alive_seconds=24 * 3600)  # a connection ends with its run


async def _chat_completions(request: Request) -> Response:
    visit, body = await _admit(request)
    chunks: asyncio.Queue[Json | None] = asyncio.Queue()
    call = visit.chat(body, chunks.put_nowait)
    call.add_done_callback(lambda _: chunks.put_nowait(None))
    # Wait for the first chunk, so that an early failure gets a status of its own.
    if (first := await chunks.get()) is None:
        return JSONResponse(await _result(call))
    wants_usage = (body.get("stream_options") or {}).get("include_usage")

    async def events() -> AsyncIterator[str]:
        chunk: Json | None = first
        while chunk is not None:
            if chunk["choices"] or wants_usage:
                yield f"data: {json.dumps(chunk)}\n\n"
            chunk = await chunks.get()
        try:
            await _result(call)
            yield "data: [DONE]\n\n"
        except GraftError as error:
            yield f"data: {json.dumps(_describe(error))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


async def _models(request: Request) -> Response:
    names = dict.fromkeys([*(await _visit(request)).models.names, *TIERS])
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "graft"} for name in names]
    return JSONResponse({"object": "list", "data": listed})


async def _chat(request: Request) -> Response:
    visit, body = await _admit(request)

    def emit(chunk: Json) -> None:
        for choice in chunk["choices"][:1]:
            visit.emit(choice["delta"].get("content") or "")

    return JSONResponse(await _result(visit.chat(body, emit)))


async def _emit(request: Request) -> Response:
    visit, body = await _admit(request)
    if not isinstance(body.get("text"), str):
        raise GraftError("host.emit takes a string")
    visit.emit(body["text"])
    return JSONResponse(None)


async def _warm_up(request: Request) -> Response:
    """Lets a warm parent exercise its client's code. No model is called."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return JSONResponse({"object": "chat.completion", "choices": [choice], "usage": usage})


async def _result(call: asyncio.Task[Json]) -> Json:
    await asyncio.wait([call])
    if call.cancelled():
        raise GraftError("the run has ended")
    return call.result()


async def _visit(request: Request) -> Visit:
    assert request.client
    key = request.headers.get("authorization", "").removeprefix("Bearer ")
    identify: Identify = request.app.state.identify
    return await identify(key, request.client.port, request.scope["server"][1])


async def _admit(request: Request) -> tuple[Visit, Json]:
    visit = await _visit(request)
    body = parse_json(await request.body(), "the request")
    if not isinstance(body, dict):
        raise GraftError("the request must be a JSON object")
    return visit, body


def _describe(error: Exception) -> Json:
    return {"error": {"message": str(error), "type": getattr(error, "kind", "invalid")}}


async def _refuse(request: Request, error: Any) -> Response:
    status = getattr(error, "status", 400)
    if isinstance(error, ProviderError):
        status = error.provider_status or 502
    # The Router has already retried. And a connection left open at import would be in every fork.
    headers = {"x-should-retry": "false", "connection": "close"}
    return JSONResponse(_describe(error), status, headers)


async def _unknown(request: Request, _: Exception) -> Response:
    return await _refuse(request, NotFound(f"the door does not serve {request.url.path}"))


_ROUTES = [
    Route("/graft/chat", _chat, methods=["POST"]),
    Route("/graft/emit", _emit, methods=["POST"]),
    Route("/v1/chat/completions", _chat_completions, methods=["POST"]),
    Route("/v1/models", _models),
    Route("/warm-up/chat/completions", _warm_up, methods=["POST"]),
]
