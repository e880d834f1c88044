"""What every route at the door does with a request."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from grafthost.common.formats import parse_json
from grafthost.door.models import Json
from grafthost.door.visit import Visit
from grafthost.errors import GraftError
from grafthost.ledger.tables import Call

# Given the key and the connection's two ports, finds whose call it is, or raises.
Identify = Callable[[str | None, int, int], Awaitable[Visit]]


async def result(call: asyncio.Future[Call]) -> Any:
    await asyncio.wait([call])
    if call.cancelled():
        raise GraftError("the run has ended")
    return call.result().response


async def visit_of(request: Request) -> Visit:
    """The door and the host's own port each have their way of telling whose call it is."""
    visit: Visit = await request.app.state.visit_of(request)
    return visit


async def visit_at_the_door(request: Request) -> Visit:
    assert request.client
    identify: Identify = request.app.state.identify
    return await identify(_key(request), request.client.port, request.scope["server"][1])


async def body_of(request: Request) -> Json:
    body = parse_json(await request.body(), "the request")
    if not isinstance(body, dict):
        raise GraftError("the request must be a JSON object")
    return body


async def admit(request: Request) -> tuple[Visit, Json]:
    return await visit_of(request), await body_of(request)


def describe(error: Exception) -> Json:
    return {"error": {"message": str(error), "type": getattr(error, "kind", "invalid")}}


def refusal(error: GraftError, body: Json) -> Response:
    # The Router has already retried. And a connection left open at import would be in every fork.
    return JSONResponse(body, error.status, {"x-should-retry": "false", "connection": "close"})


def _key(request: Request) -> str:
    """From wherever Anthropic's, Google's or OpenAI's clients put it."""
    return (
        request.headers.get("x-api-key")
        or request.headers.get("x-goog-api-key")
        or request.headers.get("authorization", "").removeprefix("Bearer ")
        or request.query_params.get("key", "")
    )
