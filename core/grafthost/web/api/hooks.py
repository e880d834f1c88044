"""An agent's hooks."""

from datetime import datetime, timedelta
from typing import Any, Self

from fastapi import Request
from pydantic import BaseModel, Field
from sqlmodel import select

from grafthost.common.formats import Strict, validate
from grafthost.errors import GraftError
from grafthost.hooks.endpoints import Opened
from grafthost.hooks.registry import OVERLAP
from grafthost.host import Host
from grafthost.ledger import audit, tables
from grafthost.ledger.database import page
from grafthost.ledger.tables.hooks import Outgoing
from grafthost.triggers.options import Line
from grafthost.triggers.source import PolledSource, WebhookSource
from grafthost.triggers.terms import Terms
from grafthost.web.access import host_of
from grafthost.web.api.common import Limit, admins, agent_named, owned, page_of
from grafthost.web.hooks import receipt
from grafthost.web.shapes import Page


class NewHook(Terms):
    source: Line
    secret: Line | None = None


class Rotation(Strict):
    secret: Line | None = None
    overlap_hours: float = Field(OVERLAP / timedelta(hours=1), ge=0, le=720)


class Sample(Strict):
    text: Line = "This is a test from Graft."


class Hook(Terms):
    id: str
    path: str
    url: str | None
    source: str
    is_pushed: bool
    previous_until: datetime | None

    @classmethod
    def shown(cls, row: tables.Hook, host: Host, **more: Any) -> Self:
        path, root = f"/hooks/{row.id}", host.hooks.endpoints.root
        source = host.hooks.sources.get(row.source)
        return cls(
            **dict(Terms.of(row)),
            **row.model_dump(include={"id", "source", "previous_until"}),
            path=path,
            url=root + path if root else None,
            is_pushed=source is None or source.is_pushed,
            **more,
        )


class IssuedHook(Hook):
    secret: str | None  # only one that the host has just made
    instructions: str


class Refusal(BaseModel):
    outcome: str
    reason: str
    count: int
    last_at: datetime


class Reply(BaseModel):
    id: str
    run_id: str | None
    status: str
    attempts: int
    error: str | None
    due_at: datetime | None

    @classmethod
    def of(cls, row: Outgoing) -> Self:
        status = "due" if row.due_at else "failed" if row.error else "sent"
        return cls.model_validate(vars(row) | {"status": status})


@admins.post("/agents/{name}/hooks", status_code=201)
async def add_hook(request: Request, name: str, new: NewHook) -> IssuedHook:
    host, agent = host_of(request), await agent_named(request, name)
    made = None if new.secret else _made_for(host.hooks.endpoints.source(new.source))
    if secret := new.secret or made or "":
        host.secrets.remember(secret, agent.team)
    row = await host.hooks.registry.add(agent, new.source, new, secret)
    return await _issued(host, row.id, made)


@admins.get("/agents/{name}/hooks")
async def list_hooks(
    request: Request, name: str, limit: Limit = 1000, before: str | None = None
) -> Page[Hook]:
    agent = await agent_named(request, name)
    rows, next = await page_of(request, tables.Hook, limit, before, agent_id=agent.id)
    return Page(items=[Hook.shown(row, host_of(request)) for row in rows], next=next)


@admins.delete("/hooks/{id}", status_code=204)
async def remove_hook(request: Request, id: str) -> None:
    await owned(request, tables.Hook, id)
    await host_of(request).hooks.registry.remove(id)


@admins.post("/hooks/{id}/change")
async def change_hook(request: Request, id: str, changes: Terms) -> Hook:
    host, hook = host_of(request), await _opened(request, id)
    given = changes.model_dump(exclude_unset=True)
    options = hook.terms.options | changes.options
    merged = {"options": {name: value for name, value in options.items() if value is not None}}
    terms = validate(Terms, hook.terms.model_dump() | given | merged, "the hook")
    return Hook.shown(await host.hooks.registry.change(hook, terms, given), host)


@admins.post("/hooks/{id}/rotate")
async def rotate_secret(request: Request, id: str, new: Rotation | None = None) -> IssuedHook:
    host, new = host_of(request), new or Rotation()
    source = host.hooks.endpoints.source((await owned(request, tables.Hook, id)).source)
    made = None if new.secret else _made_for(source)
    if not (secret := new.secret or made) or not source.needs_secret:
        wanted = source.issued_secret
        raise GraftError(f"give {wanted}" if wanted else f"{source.name} hooks have no secret")
    await host.hooks.registry.rotate(id, secret, timedelta(hours=new.overlap_hours))
    await host.secrets.refresh()
    return await _issued(host, id, made)


@admins.post("/hooks/{id}/test")
async def try_hook(request: Request, id: str, sample: Sample | None = None) -> dict[str, Any]:
    host, hook = host_of(request), await _opened(request, id)
    await host.ledger.write(
        audit.record, "hook.test", hook.agent.name, team=hook.agent.team, hook=id
    )
    hook.require_secret()
    if isinstance(hook.source, PolledSource):
        return receipt(await host.hooks.poller.poll_now(hook))
    incoming = hook.source.sample(hook.endpoint, (sample or Sample()).text)
    return receipt((await host.hooks.reception.receive(hook, incoming))[0])


@admins.get("/hooks/{id}/refusals")
async def list_refusals(request: Request, id: str) -> Page[Refusal]:
    await owned(request, tables.Hook, id)
    rows = await host_of(request).hooks.refusals.listed(id)
    return Page(items=[Refusal.model_validate(vars(row)) for row in rows])


@admins.get("/hooks/{id}/replies")
async def list_replies(
    request: Request, id: str, limit: Limit = 50, before: str | None = None
) -> Page[Reply]:
    await owned(request, tables.Hook, id)
    query = select(Outgoing).filter_by(hook_id=id)
    rows, next = await host_of(request).ledger.read(page, query, limit, before)
    return Page(items=[Reply.of(row) for row in rows], next=next)


def _made_for(source: WebhookSource[Any]) -> str | None:
    return source.new_secret() if source.needs_secret and not source.issued_secret else None


async def _opened(request: Request, id: str) -> Opened:
    await owned(request, tables.Hook, id)
    return await host_of(request).hooks.endpoints.find(id)


async def _issued(host: Host, id: str, made: str | None) -> IssuedHook:
    hook = await host.hooks.endpoints.find(id)
    steps = [hook.source.instructions(hook.endpoint)]
    if hook.source.issued_secret and not hook.endpoint.secret:
        command = f"graft hook rotate {id} --secret-stdin"
        steps.append(f"Then give {hook.source.issued_secret} to: {command}")
    if hook.source.is_pushed and not host.hooks.endpoints.root:
        steps.append("The URL is the host's public address and this path; set `public_url`.")
    return IssuedHook.shown(hook.row, host, secret=made, instructions="\n".join(steps))
