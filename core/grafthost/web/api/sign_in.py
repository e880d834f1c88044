"""Signing in. These routes are open to anyone, or see to their own tokens."""

import secrets
from contextlib import suppress

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import Field

from grafthost.common.formats import Strict
from grafthost.common.teams import TeamName
from grafthost.errors import Conflict, GraftError, Unauthorized
from grafthost.ledger import audit
from grafthost.ledger.tables import Role
from grafthost.sign_in import sessions
from grafthost.sign_in.desk import CALLBACK, PATIENCE, Desk, challenge_for
from grafthost.web import cookies
from grafthost.web.access import authorise, host_of, token_with
from grafthost.web.api.tokens import IssuedToken
from grafthost.web.shapes import Line

visitors = APIRouter()
LINK = "/sign-in#{}"  # a fragment reaches no log, and no preview of the link uses it up
_FROM_A_PAGE = [Depends(cookies.require_proof)]
_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Beginning(Strict):
    challenge: str = Field(pattern="^[0-9a-f]{64}$")
    team: TeamName | None = None


class Claim(Strict):
    secret: Line
    code: Line


class NewSession(Strict):
    token: Line | None = None
    link: Line | None = None  # its code


class Detour(Strict):
    back: str = Field("/", max_length=500, pattern=r"^/([a-z][!-~]*)?$")


@visitors.post("/auth/sign-ins")
async def begin(request: Request, new: Beginning) -> dict[str, str]:
    return {"url": await _desk(request).begin(new.challenge, new.team)}


@visitors.get(CALLBACK)
async def come_back(request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    try:
        if not code:
            why = f": {error}" if error.isidentifier() and len(error) < 50 else ""
            raise Unauthorized(f"the provider did not sign you in{why}")
        person, own_code = await _desk(request).receive(state, code)
        secret, _, back = cookies.read(request, "sign-in").partition(":")
        if secret and _desk(request).began_with(state, secret):
            return await _let_in(request, secret, own_code, back)
    except GraftError as refusal:
        return PlainTextResponse(f"Graft cannot sign you in: {refusal}\n", refusal.status, _PRIVATE)
    return PlainTextResponse(
        f"You are {person.name}. Paste this code where you ran `graft login`:\n\n{own_code}\n\n"
        "If someone else sent you here, close this page: with the code they could act as you.\n",
        headers=_PRIVATE,
    )


@visitors.post("/auth/tokens", status_code=201)
async def collect(request: Request, claim: Claim) -> IssuedToken:
    return IssuedToken.of(*await _desk(request).collect(claim.secret, claim.code))


@visitors.post("/auth/links", status_code=201)
async def offer_link(request: Request) -> dict[str, str | None]:
    """Signs one browser in, as the caller."""
    host, token = host_of(request), await authorise(request, *Role)
    path = LINK.format(await host.ledger.write(sessions.offer_link, token))
    public_url = host.settings.public_url
    return {"path": path, "url": public_url and public_url.rstrip("/") + path}


@visitors.post("/auth/session", status_code=204, dependencies=_FROM_A_PAGE)
async def begin_session(request: Request, response: Response, new: NewSession) -> None:
    ledger = host_of(request).ledger
    if new.link:
        await _refuse_if_signed_in(request)
        secret = await ledger.write(sessions.follow_link, new.link, request.app.state.local_token)
    else:
        secret = await ledger.write(sessions.begin, await token_with(request, new.token or ""))
    cookies.write(request, response, "session", secret, sessions.LIFETIMES["session"])


@visitors.post("/auth/session/provider", dependencies=_FROM_A_PAGE)
async def begin_at_provider(request: Request, response: Response, new: Detour) -> dict[str, str]:
    """The browser keeps the secret that a terminal would, so there is no code to paste."""
    secret = secrets.token_urlsafe(32)
    cookies.write(request, response, "sign-in", f"{secret}:{new.back}", PATIENCE)
    return {"url": await _desk(request).begin(challenge_for(secret), None)}


@visitors.delete("/auth/session", status_code=204)
async def end_session(request: Request, response: Response) -> None:
    token = await authorise(request, *Role)
    with audit.acting(token.name, token.id):
        await host_of(request).ledger.write(sessions.end, cookies.read(request, "session"))
    cookies.forget(request, response, "session")


async def _refuse_if_signed_in(request: Request) -> None:
    """Anyone can send a link, and whoever opened it would go on working in the sender's account."""
    with suppress(Unauthorized):
        name = (await authorise(request, *Role)).name
        raise Conflict(
            f"you are already signed in, as {name}. To use the link, sign out and open it again"
        )


async def _let_in(request: Request, secret: str, code: str, back: str) -> Response:
    token, _ = await _desk(request).collect(secret, code)
    cookie = await host_of(request).ledger.write(sessions.begin, token, owns_token=True)
    response = RedirectResponse("/" + back.lstrip("/\\"), 303, _PRIVATE)
    cookies.write(request, response, "session", cookie, sessions.LIFETIMES["session"])
    cookies.forget(request, response, "sign-in")
    return response


def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk
