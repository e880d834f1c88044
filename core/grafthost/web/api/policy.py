"""An agent's policy."""

from typing import Any

from fastapi import Request

from grafthost.common.formats import Strict
from grafthost.fleet import policies
from grafthost.fleet.policies import Setting
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import admins, agent_named, overseers
from grafthost.web.shapes import Page


class Changes(Strict):
    set: dict[str, Any] = {}
    reset: list[str] = []


@overseers.get("/agents/{name}/policy")
async def show_policy(request: Request, name: str) -> Page[Setting]:
    agent = await agent_named(request, name)
    return Page(items=policies.in_force(host_of(request).settings, agent))


@admins.post("/agents/{name}/policy")
async def change_policy(request: Request, name: str, changes: Changes) -> Page[Setting]:
    host, agent = host_of(request), await agent_named(request, name)
    agent = await host.ledger.write(
        policies.change,
        host.settings,
        agent.id,
        changes.set,
        changes.reset,
        may_loosen=caller_of(request).team is None,
    )
    return Page(items=policies.in_force(host.settings, agent))
