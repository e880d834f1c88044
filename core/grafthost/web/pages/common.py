"""What all pages share: who is looking, the API's own functions, and the templates."""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from sqlmodel import Session, func, select

from grafthost.common.folders import digest
from grafthost.errors import Refused
from grafthost.ledger.tables import Approval, ApprovalStatus, Role
from grafthost.web import cookies
from grafthost.web.access import RULES, authorise, caller_of, host_of, team_within
from grafthost.web.api import inbox
from grafthost.web.api.common import scope_of
from grafthost.web.pages import filters, graphs, steps

P = ParamSpec("P")
T = TypeVar("T")
PAGE = 50
STATIC = Path(__file__).with_name("static")
# As templates name them: `may("inbox.approve")`.
ROUTES = {f"{each.__module__.rpartition('.')[2]}.{each.__name__}": each for each in RULES}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=filters.shown,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= filters.FILTERS | {"rows": graphs.rows}
# Their address changes with their content, so that browsers may keep them.
_EDITION = digest([file.read_text("utf-8") for file in sorted(STATIC.iterdir())])[:12]
_TEMPLATES.globals["full_name"] = filters.full_name
_TEMPLATES.globals["STAGES"] = steps.STAGES
_TEMPLATES.globals["static"] = f"/static/{_EDITION}"


def signed_in() -> APIRouter:
    """Pages for every role. What each may see is up to the API functions that it asks."""
    return APIRouter(dependencies=[Depends(_admit)])


def enter_team(request: Request, team: str) -> None:
    request.state.team = team_within(caller_of(request), team)


def may(request: Request, route: Callable[..., Any]) -> bool:
    return RULES[route].objection_to(caller_of(request)) is None


def require(request: Request, route: Callable[..., Any]) -> None:
    if objection := RULES[route].objection_to(caller_of(request)):
        raise Refused(objection)


async def ask(
    request: Request,
    route: Callable[Concatenate[Request, P], Awaitable[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Call a route's function, if the person may call the route. Its `dependencies` do not run."""
    require(request, route)
    return await route(request, *args, **kwargs)


async def waiting_count(request: Request) -> int:
    if not may(request, inbox.list_approvals):
        return 0
    return await host_of(request).ledger.look_up(_count_pending, scope_of(request))


async def render(
    request: Request, template: str, /, *, status: int = HTTPStatus.OK, **values: Any
) -> HTMLResponse:
    shared = {
        "url": request.url,
        "query": request.query_params,
        "csrf": cookies.proof_for(request),
        "is_poll": "graft-poll" in request.headers,
        "me": getattr(request.state, "token", None),
        "waiting": getattr(request.state, "waiting", 0),
        "may": lambda name: may(request, ROUTES[name]),
    }
    page = await asyncio.to_thread(
        lambda: _TEMPLATES.get_template(f"{template}.html").render(shared | values)
    )
    return HTMLResponse(page, status)


async def _admit(request: Request) -> None:
    await authorise(request, *Role)
    request.state.waiting = await waiting_count(request)


def _count_pending(session: Session, team: str | None) -> int:
    pending = select(func.count()).where(Approval.status == ApprovalStatus.PENDING)
    return session.exec(pending.where(Approval.team == team) if team else pending).one()
