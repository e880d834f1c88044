"""The routers, each of which says who may call its routes."""

from typing import Annotated, Any

from fastapi import Query, Request
from sqlmodel import select

from grafthost.ledger import agents, tables
from grafthost.ledger.database import Row, page
from grafthost.ledger.tables import Role
from grafthost.web.access import host_of, router_for

callers = router_for(Role.CALLER)
readers = router_for(*Role)
reviewers = router_for(Role.REVIEWER)
overseers = router_for(Role.REVIEWER, Role.VIEWER)
admins = router_for()
Limit = Annotated[int, Query(ge=1, le=1000)]


async def agent_named(request: Request, name: str) -> tables.Agent:
    return await host_of(request).ledger.look_up(agents.named, name)


async def page_of(
    request: Request, table: type[Row], limit: int, before: str | None, **filters: Any
) -> tuple[list[Row], str | None]:
    query = select(table).filter_by(**{name: value for name, value in filters.items() if value})
    return await host_of(request).ledger.read(page, query, limit, before)
