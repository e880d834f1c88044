"""Agents: how each one is, and what it may do."""

from fastapi import Request, Response

from grafthost.fleet import down
from grafthost.repos.needs import Needs
from grafthost.repos.registered import last_good
from grafthost.web.access import host_of
from grafthost.web.api import fleet, hooks, inbox, runs
from grafthost.web.api.common import agent_named, scope_of
from grafthost.web.pages import steps
from grafthost.web.pages.common import ask, enter_team, may, render, signed_in
from grafthost.web.shapes import Agent

router = signed_in()


@router.get("/agents")
async def listing(request: Request) -> Response:
    agents = await ask(request, fleet.list_agents)
    return await render(
        request,
        "agents/list",
        adding=_being_added(request),
        agents=agents,
        down=await down_among(request, agents.items),
    )


@router.get("/agents/{team}/{name}")
async def one(request: Request, team: str, name: str) -> Response:
    enter_team(request, team)
    agent, row = await ask(request, fleet.show_agent, name), await agent_named(request, name)
    asked, release = Needs.model_validate(row.needs).requests, last_good(row)
    sees_hooks, sees_repairs = may(request, hooks.list_hooks), may(request, inbox.list_repairs)
    return await render(
        request,
        "agents/agent",
        agent=agent,
        adding=_being_added(request),
        down=await down_among(request, [agent]),
        skills=release.pins[1:] if release else (),
        asked=asked,
        sources=sorted(host_of(request).hooks.sources),
        unmet=asked.unmet_by(agent.grants),
        runs=await ask(request, runs.list_runs, agent=name, limit=10),
        hooks=(await ask(request, hooks.list_hooks, name)).items if sees_hooks else (),
        repairs=(await ask(request, inbox.list_repairs, name, limit=1)).items
        if sees_repairs
        else (),
    )


async def down_among(request: Request, agents: list[Agent]) -> set[str]:
    return await host_of(request).ledger.read(down, [each.id for each in agents])


def _being_added(request: Request) -> dict[tuple[str, str], list[steps.Step]]:
    return {
        (team, name): steps.of_stopwatch(watch)
        for (team, name), watch in host_of(request).fleet.adding.running.items()
        if scope_of(request) in (None, team)
    }
