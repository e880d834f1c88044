"""The host's HTTP face."""

import getpass
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from grafthost.common import outages
from grafthost.common.formats import explain
from grafthost.common.outages import OUTAGES
from grafthost.errors import Busy, GraftError
from grafthost.host import Host
from grafthost.ledger import members
from grafthost.ledger.tables import Role, Token
from grafthost.sign_in.desk import Desk
from grafthost.web import api, gateway, hooks
from grafthost.web.access import host_of

MAX_REQUEST_MB = 32  # GitHub sends up to 25
RETRY_AFTER_SECONDS = 10


def create_app(host: Host, local_secret: str) -> FastAPI:
    """`local_secret` is an admin token for whoever can read the host's home."""
    app = FastAPI(
        title="Graft",
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=MAX_REQUEST_MB << 20,
        strict_content_type=False,
    )
    app.state.host, app.state.local_secret = host, local_secret
    app.state.desk = Desk(host.settings, host.ledger)
    app.state.local_token = Token(name=f"{_user()} (local)", role=Role.ADMIN)
    app.get("/health")(health)
    app.add_route("/hooks/{id}", hooks.receive, ["GET", "POST"])
    for router in api.ROUTERS:
        app.include_router(router)
    gateway.attach(app)
    for error in (GraftError, RequestValidationError, HTTPException, ClientDisconnect, *OUTAGES):
        app.add_exception_handler(error, _explain)
    return app


async def health(request: Request) -> dict[str, str]:
    host = host_of(request)
    if not host.durable.is_open.is_set():
        raise Busy(HTTPStatus.SERVICE_UNAVAILABLE, "the host is starting")
    if host.slots.is_closed:
        raise Busy(HTTPStatus.SERVICE_UNAVAILABLE, "the host is stopping")
    await host.ledger.look_up(members.listed)
    return {"status": "ok"}


async def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, OUTAGES):
        outages.report(error)
        error = Busy(HTTPStatus.SERVICE_UNAVAILABLE, "the database is away, or its disk is full")
    status, kind, message = int(HTTPStatus.BAD_REQUEST), "invalid", str(error)
    if isinstance(error, GraftError):
        status, kind = error.status, error.kind
    elif isinstance(error, RequestValidationError):
        status, message = HTTPStatus.UNPROCESSABLE_ENTITY, explain(error.errors())
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    headers = {"www-authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    if isinstance(error, Busy):
        headers["retry-after"] = str(RETRY_AFTER_SECONDS)
    return JSONResponse({"error": {"kind": kind, "message": message}}, status, headers)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "operator"
