"""The routers, each of which says who may call its routes, and look-ups that keep to a team."""

from typing import Annotated, Any

from fastapi import Query, Request
from sqlmodel import Session, col, select

from grafthost.errors import Refused
from grafthost.grants import Grants
from grafthost.grants.origins import Origin
from grafthost.ledger import agents, tables
from grafthost.ledger.database import Row, get, missing, page
from grafthost.ledger.tables import DEFAULT_TEAM, Role
from grafthost.repos.sources import Source
from grafthost.web.access import caller_of, host_of, router_for, team_within

callers = router_for(Role.CALLER)
readers = router_for(*Role)
reviewers = router_for(Role.REVIEWER)
overseers = router_for(Role.REVIEWER, Role.VIEWER)
admins = router_for()
host_admins = router_for(whole_host=True)
Limit = Annotated[int, Query(ge=1, le=1000)]


def scope_of(request: Request) -> str | None:
    """The one team that the caller sees, or None for all of them."""
    scope: str | None = request.state.team
    return scope


def team_of(request: Request) -> str:
    """The team that owns what the caller makes."""
    return scope_of(request) or DEFAULT_TEAM


def require_whole_host(request: Request, what: str) -> None:
    """For what reaches past any one team, such as the host's disk, network or variables."""
    if caller_of(request).team:
        raise Refused(f"{what} needs a token of the whole host, not of one team")


def source_for(request: Request, source: Source, team: str | None = None) -> Source:
    """A repo that the caller names, to be read with its team's access."""
    if source.is_local:
        require_whole_host(request, "a path on the host's disk")
    team = None if team is None else team_within(caller_of(request), team)
    return source.model_copy(update={"team": team or team_of(request)})


def check_grantable(request: Request, grants: Grants) -> None:
    """The host's own network holds its database, and other teams' services."""
    for text, grant in grants.hosts.items():
        address = Origin.of(text).address
        if grant.private or (address and not address.is_global):
            require_whole_host(request, f"a grant of the private address {text}")
    if grants.tunnels:
        require_whole_host(request, "a grant of a tunnel")


async def agent_named(request: Request, name: str) -> tables.Agent:
    return await host_of(request).ledger.look_up(agents.named, name, scope_of(request))


async def owned(request: Request, table: type[Row], id: str) -> Row:
    """The row, which has a `team` or an `agent_id`. Another team's looks like none at all."""
    return await host_of(request).ledger.look_up(_owned, table, id, scope_of(request))


async def page_of(
    request: Request,
    table: type[Row],
    limit: int,
    before: str | None,
    *conditions: Any,
    **filters: Any,
) -> tuple[list[Row], str | None]:
    """For a table with no `team`, filter by the `agent_id` of an agent that the caller owns."""
    if "team" in table.model_fields or not filters.get("agent_id"):
        filters["team"] = scope_of(request)
    given, query = {name: value for name, value in filters.items() if value}, select(table)
    if "team" in given and len(given) > 1:
        # Any other filter says more, yet SQLite would choose the team's index if it could.
        query = query.where(col(vars(table)["team"]).concat("") == given.pop("team"))
    query = query.filter_by(**given).where(*conditions)
    return await host_of(request).ledger.read(page, query, limit, before)


def _owned(session: Session, table: type[Row], id: str, scope: str | None) -> Row:
    row = get(session, table, id)
    if scope:
        has_team = "team" in table.model_fields
        owner = row if has_team else session.get(tables.Agent, vars(row)["agent_id"])
        if getattr(owner, "team", None) != scope:
            raise missing(table, id)
    return row
