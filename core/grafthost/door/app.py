"""The door's HTTP face: OpenAI's API for ordinary clients, and `/graft` for the `host` object."""

from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from grafthost.door import host_routes, model_routes
from grafthost.door.models import ProviderError
from grafthost.door.requests import Identify, describe
from grafthost.errors import GraftError, NotFound
from grafthost.listener import Listener

MAX_REQUEST_BYTES = 32 << 20


def door_for(identify: Identify) -> Listener:
    """Serves one worker's port."""
    app = Starlette(
        routes=[*model_routes.ROUTES, *host_routes.ROUTES],
        exception_handlers={GraftError: _refuse, ClientDisconnect: _refuse, 404: _unknown},
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.identify = identify
    return Listener(app, keep_alive_seconds=24 * 3600)  # a connection ends with its run


async def _refuse(request: Request, error: Any) -> Response:
    status = getattr(error, "status", 400)
    if isinstance(error, ProviderError):
        status = error.provider_status or 502
    # The Router has already retried. And a connection left open at import would be in every fork.
    headers = {"x-should-retry": "false", "connection": "close"}
    return JSONResponse(describe(error), status, headers)


async def _unknown(request: Request, _: Exception) -> Response:
    return await _refuse(request, NotFound(f"the door does not serve {request.url.path}"))
