"""What the `host` object asks for, other than models."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from grafthost.door.requests import admit
from grafthost.errors import GraftError


async def _emit(request: Request) -> Response:
    visit, body = await admit(request)
    if not isinstance(body.get("text"), str):
        raise GraftError("host.emit takes a string")
    visit.emit(body["text"])
    return JSONResponse(None)


ROUTES = [Route("/graft/emit", _emit, methods=["POST"])]
