"""Starting runs, and following them."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Body, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field
from sqlmodel import col

from grafthost.common.formats import Strict
from grafthost.errors import Conflict
from grafthost.ledger import journal, tables
from grafthost.ledger.runs import ACTIVE
from grafthost.ledger.tables import RunStatus
from grafthost.signals.traces import lineage_in
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import (
    Limit,
    admins,
    agent_named,
    callers,
    overseers,
    owned,
    page_of,
    readers,
    source_for,
)
from grafthost.web.api.steering import Ref
from grafthost.web.shapes import Page


@callers.post("/agents/{name}/runs", status_code=202)
async def start_run(
    request: Request,
    response: Response,
    name: str,
    new: shapes.NewRun | None = None,
    wait: bool = False,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> shapes.Run:
    event = (new or shapes.NewRun()).event
    run = await host_of(request).flow.submit(
        await agent_named(request, name),
        event,
        idempotency_key or None,
        is_awaited=wait and not idempotency_key,  # a repeat may be answered at once
        **lineage_in(request.headers),
    )
    if idempotency_key and run.event != host_of(request).secrets.redact(dict(event), run.team):
        raise Conflict(f"that Idempotency-Key was already used for another request, in {run.id}")
    return await answer_with(request, response, run, wait)


@admins.post("/trials", status_code=202)
async def try_repo(
    request: Request, response: Response, new: shapes.NewTrial, wait: bool = False
) -> shapes.Run:
    """Run a repo that is not registered."""
    host = host_of(request)
    run = await host.flow.submit(
        await host.fleet.guest(source_for(request, new.repo.source)),
        new.event,
        **lineage_in(request.headers),
    )
    return await answer_with(request, response, run, wait)


@readers.get("/runs")
async def list_runs(
    request: Request,
    agent: str | None = None,
    status: RunStatus | None = None,
    limit: Limit = 50,
    before: str | None = None,
    steps: bool = False,
) -> Page[shapes.Run]:
    """The steps of goals and workflows are left out, unless they are asked for."""
    whole = [] if steps else [col(tables.Run.step).is_(None)]
    rows, next = await page_of(
        request, tables.Run, limit, before, *whole, agent=agent, status=status
    )
    return Page(items=[shapes.Run.of(row) for row in rows], next=next)


@readers.get("/runs/{id}")
async def show_run(request: Request, id: str, wait: bool = False) -> shapes.Run:
    return shapes.Run.of(await _settled(request, await _known_run(request, id), wait))


async def _known_run(request: Request, id: str) -> tables.Run:
    return await owned(request, tables.Run, id)


@readers.get(
    "/runs/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_known_run)]
)
async def follow_run(
    request: Request,
    id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> AsyncIterator[ServerSentEvent]:
    """A `text` event for each piece that the run emits, and then a `run` event.

    A piece's id counts the characters so far. A client that gives it back gets the rest.
    """
    told = after if last_event_id is None else last_event_id
    async for item in host_of(request).live.follow(id, told):
        if isinstance(item, str):
            told += len(item)
            yield ServerSentEvent(event="text", data=item, id=str(told))
        else:
            yield ServerSentEvent(event="run", data=shapes.Run.of(item))


@overseers.get("/runs/{id}/calls", dependencies=[Depends(_known_run)])
async def list_calls(request: Request, id: str) -> Page[tables.Call]:
    return Page(items=await host_of(request).ledger.read(journal.calls, id))


@callers.post("/runs/{id}/abort", dependencies=[Depends(_known_run)])
async def abort_run(request: Request, id: str) -> shapes.Run:
    reason = f"aborted by {caller_of(request).name}"
    return shapes.Run.of(await host_of(request).flow.abort(id, reason))


@callers.post("/runs/{id}/retry", status_code=202, dependencies=[Depends(_known_run)])
async def retry_run(
    request: Request,
    response: Response,
    id: str,
    wait: bool = False,
    repeat_writes: Annotated[bool, Body(embed=True)] = False,
) -> shapes.Run:
    return await answer_with(
        request, response, await host_of(request).retries.retry_run(id, repeat_writes), wait
    )


class NewFork(Strict):
    step: int = Field(1, ge=1, le=1_000_000)
    ref: Ref | None = None
    model: shapes.Line | None = None


@admins.post("/runs/{id}/fork", status_code=202)
async def fork_run(
    request: Request, response: Response, id: str, new: NewFork, wait: bool = False
) -> shapes.Run:
    host, run = host_of(request), await _known_run(request, id)
    if new.model:
        host.models.choose(new.model)
    fork = await host.steering.fork(run, new.step, new.ref, new.model)
    return await answer_with(request, response, fork, wait)


async def answer_with(
    request: Request, response: Response, run: tables.Run, wait: bool
) -> shapes.Run:
    run = await _settled(request, run, wait)
    if run.status not in ACTIVE:
        response.status_code = 200
    return shapes.Run.of(run)


async def _settled(request: Request, run: tables.Run, wait: bool) -> tables.Run:
    if wait and run.status in ACTIVE:
        return await host_of(request).live.wait(run.id, was_just_read=True)
    return run
