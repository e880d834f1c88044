"""The REST API. Each route's router says who may call it."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlmodel import select

from grafthost.errors import Conflict, GraftError
from grafthost.fleet import Checked
from grafthost.formats import suggest
from grafthost.ledger import agents, journal, tables, tokens
from grafthost.ledger.database import Row, add, get, page, remove
from grafthost.ledger.runs import ACTIVE
from grafthost.ledger.tables import ApprovalStatus, RepairStatus, Role, RunStatus
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of, router_for
from grafthost.web.shapes import Page

callers = router_for(Role.CALLER)
readers = router_for(*Role)
reviewers = router_for(Role.REVIEWER)
overseers = router_for(Role.REVIEWER, Role.VIEWER)
admins = router_for()
ROUTERS = (callers, readers, reviewers, overseers, admins)
Limit = Annotated[int, Query(ge=1, le=1000)]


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
        await _agent(request, name), event, idempotency_key or None
    )
    if run.event != dict(event):
        raise Conflict(f"that Idempotency-Key was already used for another request, in {run.id}")
    return await _answer(request, response, run, wait)


@admins.post("/trials", status_code=202)
async def try_repo(
    request: Request, response: Response, new: shapes.NewTrial, wait: bool = False
) -> shapes.Run:
    """Run a repo that is not registered."""
    host = host_of(request)
    run = await host.flow.submit(await host.fleet.guest(new.repo.source), new.event)
    return await _answer(request, response, run, wait)


@readers.get("/runs")
async def list_runs(
    request: Request,
    agent: str | None = None,
    status: RunStatus | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Run]:
    rows, next = await _page(request, tables.Run, limit, before, agent=agent, status=status)
    return Page(items=[shapes.Run.of(row) for row in rows], next=next)


@readers.get("/runs/{id}")
async def show_run(request: Request, id: str, wait: bool = False) -> shapes.Run:
    host = host_of(request)
    return shapes.Run.of(
        await (host.flow.live.wait(id) if wait else host.ledger.read(get, tables.Run, id))
    )


async def _known_run(request: Request, id: str) -> tables.Run:
    return await host_of(request).ledger.read(get, tables.Run, id)


@readers.get(
    "/runs/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_known_run)]
)
async def follow_run(request: Request, id: str) -> AsyncIterator[ServerSentEvent]:
    """A `text` event for each piece that the run emits, and then a `run` event."""
    async for item in host_of(request).flow.live.follow(id):
        if isinstance(item, str):
            yield ServerSentEvent(event="text", data=item)
        else:
            yield ServerSentEvent(event="run", data=shapes.Run.of(item))


@overseers.get("/runs/{id}/calls", dependencies=[Depends(_known_run)])
async def list_calls(request: Request, id: str) -> Page[tables.Call]:
    return Page(items=await host_of(request).ledger.read(journal.calls, id))


@callers.post("/runs/{id}/abort")
async def abort_run(request: Request, id: str) -> shapes.Run:
    reason = f"aborted by {caller_of(request).name}"
    return shapes.Run.of(await host_of(request).flow.abort(id, reason))


@callers.post("/runs/{id}/retry", status_code=202)
async def retry_run(
    request: Request, response: Response, id: str, wait: bool = False
) -> shapes.Run:
    return await _answer(request, response, await host_of(request).fleet.retry_run(id), wait)


@admins.post("/agents", status_code=201)
async def add_agent(request: Request, new: shapes.NewAgent) -> shapes.Agent:
    source = new.source
    return shapes.Agent.of(await host_of(request).fleet.add(new.name or source.short_name, source))


@readers.get("/agents")
async def list_agents(request: Request) -> Page[shapes.Agent]:
    return Page(
        items=[shapes.Agent.of(row) for row in await host_of(request).ledger.read(agents.listed)]
    )


@readers.get("/agents/{name}")
async def show_agent(request: Request, name: str) -> shapes.Agent:
    return shapes.Agent.of(await _agent(request, name))


@admins.delete("/agents/{name}", status_code=204)
async def remove_agent(request: Request, name: str) -> None:
    await host_of(request).fleet.remove(await _agent(request, name))


@admins.post("/checks")
async def check_repo(request: Request, repo: shapes.Draft) -> Checked:
    return await host_of(request).fleet.check(repo.source)


@admins.post("/agents/{name}/hooks", status_code=201)
async def add_hook(request: Request, name: str, new: shapes.NewHook) -> shapes.Hook:
    host, agent = host_of(request), await _agent(request, name)
    if new.source not in host.webhook_sources:
        advice = suggest(new.source, host.webhook_sources)
        raise GraftError(f"there is no webhook source {new.source!r}; {advice}")
    sealed = host.vault.seal(new.secret)
    hook = tables.Hook(
        agent_id=agent.id, source=new.source, sealed_secret=sealed, events=new.events or []
    )
    return shapes.Hook.of(await host.ledger.write(add, hook), host.settings.public_url)


@admins.get("/agents/{name}/hooks")
async def list_hooks(
    request: Request, name: str, limit: Limit = 1000, before: str | None = None
) -> Page[shapes.Hook]:
    agent, public_url = await _agent(request, name), host_of(request).settings.public_url
    rows, next = await _page(request, tables.Hook, limit, before, agent_id=agent.id)
    return Page(items=[shapes.Hook.of(row, public_url) for row in rows], next=next)


@admins.delete("/hooks/{id}", status_code=204)
async def remove_hook(request: Request, id: str) -> None:
    await host_of(request).ledger.write(remove, tables.Hook, id)


@overseers.get("/approvals")
async def list_approvals(
    request: Request,
    agent: str | None = None,
    status: ApprovalStatus | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Approval]:
    rows, next = await _page(request, tables.Approval, limit, before, agent=agent, status=status)
    return Page(items=[shapes.Approval.of(row) for row in rows], next=next)


@overseers.get("/approvals/{id}")
async def show_approval(request: Request, id: str) -> shapes.Approval:
    return shapes.Approval.of(await host_of(request).ledger.read(get, tables.Approval, id))


@reviewers.post("/approvals/{id}/approve")
async def approve(request: Request, id: str, decision: shapes.Decision) -> shapes.Approval:
    """Answers once the commit is pushed."""
    return await _decide(request, id, ApprovalStatus.APPROVED, decision)


@reviewers.post("/approvals/{id}/reject")
async def reject(request: Request, id: str, decision: shapes.Decision) -> shapes.Approval:
    return await _decide(request, id, ApprovalStatus.REJECTED, decision)


@reviewers.post("/approvals/{id}/retry")
async def retry_push(request: Request, id: str) -> shapes.Approval:
    return shapes.Approval.of(await host_of(request).flow.retry_push(id))


@overseers.get("/repairs")
async def list_repairs(
    request: Request,
    agent: str | None = None,
    status: RepairStatus | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Repair]:
    rows, next = await _page(request, tables.Repair, limit, before, agent=agent, status=status)
    return Page(items=[shapes.Repair.model_validate(row) for row in rows], next=next)


@reviewers.post("/repairs/{id}/retry", status_code=202)
async def retry_repair(request: Request, id: str) -> shapes.Repair:
    return shapes.Repair.model_validate(await host_of(request).fleet.retry_repair(id))


@admins.post("/tokens", status_code=201)
async def create_token(request: Request, new: shapes.NewToken) -> shapes.IssuedToken:
    row, secret = await host_of(request).ledger.write(tokens.create, new.name, new.role)
    return shapes.IssuedToken.model_validate({**vars(row), "token": secret})


@admins.get("/tokens")
async def list_tokens(
    request: Request, limit: Limit = 1000, before: str | None = None
) -> Page[shapes.Token]:
    rows, next = await _page(request, tables.Token, limit, before)
    return Page(items=[shapes.Token.model_validate(row) for row in rows], next=next)


@admins.delete("/tokens/{id}", status_code=204)
async def revoke_token(request: Request, id: str) -> None:
    await host_of(request).ledger.write(remove, tables.Token, id)


async def _agent(request: Request, name: str) -> tables.Agent:
    return await host_of(request).ledger.look_up(agents.named, name)


async def _page(
    request: Request, table: type[Row], limit: int, before: str | None, **filters: Any
) -> tuple[list[Row], str | None]:
    query = select(table).filter_by(**{name: value for name, value in filters.items() if value})
    return await host_of(request).ledger.read(page, query, limit, before)


async def _answer(request: Request, response: Response, run: tables.Run, wait: bool) -> shapes.Run:
    if wait and run.status in ACTIVE:
        run = await host_of(request).flow.live.wait(run.id)
    if run.status not in ACTIVE:
        response.status_code = 200
    return shapes.Run.of(run)


async def _decide(
    request: Request, id: str, verdict: ApprovalStatus, decision: shapes.Decision
) -> shapes.Approval:
    flow, by = host_of(request).flow, caller_of(request).name
    return shapes.Approval.of(await flow.decide(id, verdict, decision.digest, by, decision.comment))
