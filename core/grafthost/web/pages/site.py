"""Puts the pages together, with the headers that all of them carry."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders, State
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grafthost.common.formats import explain
from grafthost.common.outages import OUTAGES
from grafthost.errors import GraftError, Unauthorized
from grafthost.web.api import fleet
from grafthost.web.pages import agents, chat, inbox, overview, runs, settings
from grafthost.web.pages.common import STATIC, ask, render, signed_in, waiting_count
from grafthost.web.pages.tallies import Tallies

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
home = signed_in()


def create_site(state: State) -> ASGIApp:
    site = FastAPI(
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    site.state, state.tallies = state, Tallies(state.host.ledger)
    site.get("/sign-in")(sign_in)
    site.include_router(home)
    for section in (inbox, agents, runs, chat, overview, settings):
        site.include_router(section.router)
    site.mount("/static/{edition}", StaticFiles(directory=STATIC))
    for error in (GraftError, RequestValidationError, HTTPException, *OUTAGES):
        site.add_exception_handler(error, _explain)

    async def with_headers(scope: Scope, receive: Receive, send: Send) -> None:
        caching = "max-age=86400" if scope["path"].startswith("/static/") else "no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS | {"cache-control": caching})
            await send(message)

        await site(scope, receive, send_with_headers)

    return with_headers


@home.get("/")
async def go_home(request: Request) -> Response:
    if await waiting_count(request):
        return RedirectResponse("/inbox")
    has_agents = (await ask(request, fleet.list_agents)).items
    return RedirectResponse("/overview" if has_agents else "/agents")


async def sign_in(request: Request) -> Response:
    return await _sign_in_page(request, HTTPStatus.OK)


async def _sign_in_page(request: Request, status: int) -> Response:
    has_provider = request.app.state.desk.is_open
    return await render(request, "sign_in", status=status, has_provider=has_provider)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Unauthorized):  # at the same address, which signing in then reloads
        return await _sign_in_page(request, error.status)
    if isinstance(error, GraftError):
        status, message = error.status, str(error)
    elif isinstance(error, RequestValidationError):
        status, message = HTTPStatus.UNPROCESSABLE_ENTITY, explain(error.errors())
    elif isinstance(error, HTTPException):
        status, message = error.status_code, "there is no such page"
    else:
        status, message = HTTPStatus.SERVICE_UNAVAILABLE, "the database is away; try again soon"
    title = HTTPStatus(status).phrase
    return await render(request, "error", status=status, title=title, message=message)
