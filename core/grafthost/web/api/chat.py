"""Threads and their history, and the choice of an agent for a message."""

from contextlib import AsyncExitStack

from fastapi import Request
from pydantic import BaseModel, Field
from sqlmodel import col, select

from grafthost.chat import choosing, threads
from grafthost.common.folders import digest
from grafthost.common.formats import Strict
from grafthost.ledger import agents, tables
from grafthost.ledger.database import page
from grafthost.web import shapes
from grafthost.web.access import host_of
from grafthost.web.api.common import Limit, agent_named, callers, readers, scope_of, team_of
from grafthost.web.shapes import Page


class Message(Strict):
    text: str = Field(min_length=1)


class Choice(BaseModel):
    agent: str
    team: str


@readers.get("/threads")
async def list_threads(
    request: Request,
    agent: str | None = None,
    prefix: str = "",
    limit: Limit = 50,
    before: str | None = None,
) -> Page[threads.Thread]:
    items, next = await host_of(request).ledger.read(
        threads.page, limit, before, prefix, {"name": agent, "team": scope_of(request)}
    )
    return Page(items=items, next=next)


@readers.get("/agents/{name}/runs")
async def show_history(
    request: Request,
    name: str,
    thread: str | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Run]:
    agent = await agent_named(request, name)
    query = select(tables.Run).filter_by(agent_id=agent.id)
    if thread:
        is_original = col(tables.Run.forked_from).is_(None)
        query = query.where(tables.Run.thread == digest(agent.id, thread), is_original)
    rows, next = await host_of(request).ledger.read(page, query, limit, before)
    return Page(items=[shapes.Run.of(row) for row in rows], next=next)


@callers.post("/agent-choices")
async def choose_agent(request: Request, message: Message) -> Choice:
    """Its model call is guarded, budgeted and journalled as one through the gateway is."""
    listed = await host_of(request).ledger.read(agents.listed, team_of(request))
    async with AsyncExitStack() as request.state.afterwards:
        visit = await request.app.state.visit_of(request)
        chosen = await choosing.choose(visit, listed, message.text)
    return Choice(agent=chosen.name, team=chosen.team)
