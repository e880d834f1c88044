"""The door's HTTP face: OpenAI's API for ordinary clients, and `/graft` for the `host` object."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from grafthost.common.listener import Listener
from grafthost.door import host_routes, memory_routes, model_routes, outward_routes
from grafthost.door.proxy import Entrance
from grafthost.door.requests import Identify, describe, refusal, visit_at_the_door
from grafthost.errors import GraftError, NotFound

MAX_REQUEST_BYTES = 32 << 20


class Elsewhere(Route):
    """Matches a request of any method that names another host than the door."""

    def __init__(self, path: str, endpoint: Callable[[Request], Awaitable[Response]]) -> None:
        super().__init__(path, endpoint)
        self.methods = None

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        own = "{}:{}".format(*scope["server"])
        is_here = Headers(scope=scope).get("host", own) == own
        return (Match.NONE, {}) if is_here else (Match.FULL, {"endpoint": self.endpoint})


def door_for(identify: Identify) -> Listener:
    """Serves one worker's port."""
    app = Starlette(
        routes=[
            Elsewhere("/{path:path}", outward_routes.relay),
            *model_routes.ROUTES,
            *host_routes.ROUTES,
            *memory_routes.ROUTES,
            *outward_routes.ROUTES,
        ],
        exception_handlers={GraftError: _refuse, ClientDisconnect: _refuse, 404: _unknown},
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.identify, app.state.visit_of = identify, visit_at_the_door
    # A connection ends with its run.
    return Listener(app, keep_alive_seconds=24 * 3600, protocol=Entrance)


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal(error if isinstance(error, GraftError) else GraftError(), describe(error))


async def _unknown(request: Request, _: Exception) -> Response:
    return await _refuse(request, NotFound(f"the door does not serve {request.url.path}"))
