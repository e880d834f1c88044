"""Tokens."""

from datetime import datetime, timedelta
from typing import Annotated, Self

from fastapi import Request
from pydantic import AfterValidator, BaseModel, Field

from grafthost.common.formats import Strict
from grafthost.errors import GraftError, Refused
from grafthost.ledger import audit, tables, tokens
from grafthost.ledger.tables import now
from grafthost.web.access import caller_of, host_of, team_within
from grafthost.web.api.common import Limit, admins, owned, page_of, readers, scope_of
from grafthost.web.shapes import Page

MAX_SECONDS = 10 * 366 * 86_400


def _own_name(name: str) -> str:
    """Acts are recorded under it, so it must not pass for the host's or the operator's."""
    name = name.strip()
    if not (name and name.isprintable()):
        raise ValueError("a name is one line of visible text")
    if name.lower() == audit.HOST or name.lower().endswith("(local)"):
        raise ValueError("that name is kept for the host and for commands on its machine")
    return name


class NewToken(Strict):
    name: Annotated[str, Field(max_length=255), AfterValidator(_own_name)]
    role: tables.Role
    team: str | None = None
    expires_in: float | None = Field(None, gt=0, le=MAX_SECONDS)


class Token(BaseModel, from_attributes=True):
    id: str
    name: str
    role: tables.Role
    team: str | None
    expires_at: datetime | None
    created_at: datetime


class IssuedToken(Token):
    token: str

    @classmethod
    def of(cls, row: tables.Token, secret: str) -> Self:
        return cls.model_validate({**vars(row), "token": secret})


@admins.post("/tokens", status_code=201)
async def create_token(request: Request, new: NewToken) -> IssuedToken:
    """Never for more teams, or for longer, than the caller's own."""
    maker = caller_of(request)
    expires_at = now() + timedelta(seconds=new.expires_in) if new.expires_in else maker.expires_at
    if maker.expires_at and expires_at and expires_at > maker.expires_at:
        raise Refused(
            f"a token cannot outlive its maker's, which expires at {maker.expires_at:%F %R} UTC"
        )
    team = team_within(maker, scope_of(request) if new.team is None else new.team)
    row = tables.Token(name=new.name, role=new.role, team=team, expires_at=expires_at)
    return IssuedToken.of(row, await host_of(request).ledger.write(tokens.issue, row))


@admins.get("/tokens")
async def list_tokens(
    request: Request, limit: Limit = 1000, before: str | None = None
) -> Page[Token]:
    rows, next = await page_of(request, tables.Token, limit, before)
    return Page(items=[Token.model_validate(row) for row in rows], next=next)


@admins.delete("/tokens/{id}", status_code=204)
async def revoke_token(request: Request, id: str) -> None:
    await owned(request, tables.Token, id)
    await host_of(request).ledger.write(tokens.revoke, id)


@readers.get("/me")
async def show_own_token(request: Request) -> Token:
    return Token.model_validate(caller_of(request))


@readers.delete("/me", status_code=204)
async def revoke_own_token(request: Request) -> None:
    if not caller_of(request).digest:
        raise GraftError("the local token lasts until the host stops")
    await host_of(request).ledger.write(tokens.revoke, caller_of(request).id)
