"""The door's model APIs on the host's own port, for programs that Graft does not run."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from fastapi import FastAPI, Request, Response
from sqlmodel import select
from starlette.middleware import Middleware
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from grafthost.door import model_routes
from grafthost.door.caller_visit import CallerVisit
from grafthost.door.requests import body_of, refusal
from grafthost.door.visit import Visit
from grafthost.errors import Busy, GraftError
from grafthost.ledger.database import page
from grafthost.ledger.journal import GATEWAY
from grafthost.ledger.tables import Call, Role, Token
from grafthost.web import protocols
from grafthost.web.access import authorise, caller_of, host_of
from grafthost.web.api.common import Limit, overseers, team_of
from grafthost.web.protocols import agent_models, calling
from grafthost.web.shapes import Page


def attach(app: FastAPI) -> None:
    app.state.visit_of = _begin_visit
    app.router.routes += [
        Route(
            each.path, _endpoint(each), methods=each.methods, middleware=[Middleware(_ending_visit)]
        )
        for each in model_routes.ROUTES
        if each.path.startswith("/v1/")
    ]
    app.router.routes += protocols.ROUTES


@overseers.get("/gateway/calls")
async def list_gateway_calls(
    request: Request, limit: Limit = 50, before: str | None = None
) -> Page[Call]:
    query = select(Call).where(Call.owner == GATEWAY + team_of(request))
    items, next = await host_of(request).ledger.read(page, query, limit, before)
    return Page(items=items, next=next)


def _endpoint(route: Route) -> Callable[[Request], Awaitable[Response]]:
    """The door's own, except that here a model may be an agent."""
    if route.path == "/v1/models":
        return _models
    if not (api := model_routes.CONVERSATIONS.get(route.path)):
        return route.endpoint

    async def converse(request: Request) -> Response:
        try:
            await _admit(request)
            body = await body_of(request)
            if str(body.get("model")).startswith(agent_models.PREFIX):
                return await agent_models.converse(request, api, body)
        except GraftError as error:
            response = refusal(error, api.error(error))
            # A retry would run a failed agent again, but a full backlog has stored nothing.
            response.headers["x-should-retry"] = str(isinstance(error, Busy)).lower()
            return response
        to_a_model: Response = await route.endpoint(request)
        return to_a_model

    return converse


async def _models(request: Request) -> Response:
    await _admit(request)
    agents = [agent_models.PREFIX + agent.name for agent in await calling.reachable(request)]
    return model_routes.listing([*host_of(request).models.catalogue.listed(), *agents])


async def _admit(request: Request) -> Token:
    if hasattr(request.state, "team"):
        return caller_of(request)
    if key := request.headers.get("x-api-key"):  # where Anthropic's clients put it
        request.scope["headers"].append((b"authorization", f"Bearer {key}".encode("latin-1")))
    return await authorise(request, Role.CALLER)


async def _begin_visit(request: Request) -> Visit:
    token = await _admit(request)
    host, team = host_of(request), team_of(request)
    visit = CallerVisit(
        ledger=host.ledger,
        models=host.models,
        owner=GATEWAY + team,
        epoch=0,
        team=team,
        agent=None,
        policy=host.settings.policy_for(team, {}),
        thread=token.id,
        caller=token.name,
        on_call=partial(host.signals.served, team, request.headers),
    )
    request.state.afterwards.push_async_callback(visit.end)
    return visit


def _ending_visit(app: ASGIApp) -> ASGIApp:
    """A visit lasts until the last of its stream has been sent."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as Request(scope).state.afterwards:
            await app(scope, receive, send)

    return serve
