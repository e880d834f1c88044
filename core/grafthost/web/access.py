"""Who is asking, and whether they may."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from grafthost.common.formats import parse_json
from grafthost.common.teams import check_name
from grafthost.errors import GraftError, Refused, Unauthorized
from grafthost.host import Host
from grafthost.ledger import audit, tokens
from grafthost.ledger.tables import Role, Token, now
from grafthost.sign_in import sessions
from grafthost.web import cookies


class Rule(NamedTuple):
    """Who may call a route, beside admins."""

    roles: tuple[Role, ...]
    whole_host: bool

    def objection_to(self, token: Token) -> str | None:
        if token.role not in (Role.ADMIN, *self.roles):
            needed = " or ".join((*self.roles, Role.ADMIN))
            return f"this needs the role {needed}, and the token has {token.role}"
        if self.whole_host and token.team:
            return "this needs a token of the whole host, not of one team"
        return None


# By each route's function, so that a page which calls one keeps to its rule.
RULES: dict[Callable[..., Any], Rule] = {}


def host_of(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


def caller_of(request: Request) -> Token:
    token: Token = request.state.token
    return token


def team_within(token: Token, asked: str | None) -> str | None:
    """The team that was asked for, if the token reaches it, and otherwise the token's own."""
    if asked is None:
        return token.team
    if token.team not in (None, asked):
        raise Refused(f"this token is for the team {token.team} only")
    try:
        return check_name(asked)
    except ValueError as error:
        raise GraftError(str(error)) from None


async def authorise(request: Request, *roles: Role, whole_host: bool = False) -> Token:
    """Admit a token of these roles or an admin's, and note it and its team on the request."""
    token = request.state.token = await _authenticate(request)
    if objection := Rule(roles, whole_host).objection_to(token):
        raise Refused(objection)
    if "%00" in f"{request.scope['raw_path']}{request.scope['query_string']}":
        raise GraftError("a URL may not hold a null character")
    request.state.team = team_within(token, request.headers.get("graft-team"))
    return token


def router_for(*roles: Role, whole_host: bool = False, prefix: str = "/api") -> APIRouter:
    """Routes for these roles and admins. The token is checked before any of the body is read."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Any]:
            RULES[self.endpoint] = Rule(roles, whole_host)
            handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

            async def guard(request: Request) -> Response:
                token = await authorise(request, *roles, whole_host=whole_host)
                # Bodies are always JSON, though curl calls them forms unless told.
                del MutableHeaders(scope=request.scope)["content-type"]
                with audit.acting(token.name, token.id if token.digest else None):
                    return await handle(_JsonRequest(request.scope, request.receive))

            return guard

    return APIRouter(prefix=prefix, route_class=Guarded)


class _JsonRequest(Request):
    async def json(self) -> Any:
        try:
            return parse_json(await self.body(), "the request")
        except GraftError as error:  # FastAPI would replace any other kind with words of its own
            raise HTTPException(error.status, str(error)) from None


async def token_with(request: Request, secret: str) -> Token:
    if secrets.compare_digest(secret.encode(), request.app.state.local_secret.encode()):
        local: Token = request.app.state.local_token
        return local
    if not (token := await host_of(request).ledger.look_up(tokens.find, secret.strip())):
        raise Unauthorized("that token is unknown, or was revoked")
    if _has_expired(token):
        raise Unauthorized("that token has expired; run `graft login` again, or ask for a new one")
    return token


async def _authenticate(request: Request) -> Token:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return await token_with(request, secret)
    if not (cookie := cookies.read(request, "session")):
        raise Unauthorized(
            "send a token as Authorization: Bearer TOKEN; `graft token create` makes one"
        )
    token = await host_of(request).ledger.look_up(sessions.token_of, cookie)
    if token is None or _has_expired(token):
        raise Unauthorized("your session has ended; sign in again")
    if request.method != "GET":
        cookies.require_proof(request)
    return token


def _has_expired(token: Token) -> bool:
    return token.expires_at is not None and token.expires_at <= now()
