"""Models, secrets, tokens, hooks and the audit log."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from sqlmodel import Session, col, select

from grafthost.ledger.tables import Agent, Hook, Role, Run
from grafthost.web import shapes
from grafthost.web.access import host_of
from grafthost.web.api import audit, declarations, fleet, hooks, secrets, tokens
from grafthost.web.api.common import owned, team_of
from grafthost.web.pages.common import ask, enter_team, may, render, require, signed_in

router = signed_in()
RECENT, SEARCHED = 20, 5000


@router.get("/settings")
async def first(request: Request) -> Response:
    is_admin = may(request, declarations.apply)
    return RedirectResponse("/settings/models" if is_admin else "/settings/audit")


@router.get("/settings/models")
async def models(request: Request) -> Response:
    """Only names: the rest of a model's parameters may hold its key."""
    require(request, declarations.apply)
    settings = host_of(request).models.settings
    listed = [
        (each.model_name, each.litellm_params["model"], each.embeds) for each in settings.model_list
    ]
    return await render(request, "settings/models", models=listed, mapped=settings.model_map)


@router.get("/settings/secrets")
async def secret_names(request: Request) -> Response:
    listed = await ask(request, secrets.list_secrets)
    return await render(request, "settings/secrets", secrets=listed, team=team_of(request))


@router.get("/settings/tokens")
async def token_names(request: Request, before: str | None = None) -> Response:
    listed = await ask(request, tokens.list_tokens, 100, before)
    return await render(request, "settings/tokens", tokens=listed, roles=list(reversed(Role)))


@router.get("/settings/hooks")
async def webhooks(request: Request) -> Response:
    require(request, hooks.list_hooks)
    listed = []
    for agent in (await ask(request, fleet.list_agents)).items:
        enter_team(request, agent.team)
        listed += [
            (agent, each) for each in (await ask(request, hooks.list_hooks, agent.name)).items
        ]
    return await render(request, "settings/hooks", hooks=listed)


@router.get("/settings/hooks/{id}")
async def deliveries(request: Request, id: str) -> Response:
    refusals = await ask(request, hooks.list_refusals, id)
    host, hook = host_of(request), await owned(request, Hook, id)
    agent, started = await host.ledger.read(_started_by, hook)
    return await render(
        request,
        "settings/hook",
        hook=hooks.Hook.shown(hook, host),
        agent=agent,
        runs=list(map(shapes.Run.of, started)),
        refusals=refusals.items,
        replies=(await ask(request, hooks.list_replies, id, RECENT)).items,
    )


@router.get("/settings/audit")
async def acts(
    request: Request,
    actor: str = "",
    action: str = "",
    subject: str = "",
    before: str | None = None,
    verify: bool = False,
) -> Response:
    listed = await ask(request, audit.list_acts, actor, action, subject, before=before)
    verdict = await ask(request, audit.verify_log) if verify else None
    return await render(request, "settings/audit", acts=listed, verdict=verdict)


def _started_by(session: Session, hook: Hook) -> tuple[Agent, list[Run]]:
    """Among its agent's newest runs, as an index by hook would be a cost to every event."""
    agent, newest_first = session.get_one(Agent, hook.agent_id), col(Run.id).desc()
    newest = select(Run.id).where(Run.agent == agent.name).order_by(newest_first).limit(SEARCHED)
    started = select(Run).where(col(Run.id).in_(newest), Run.hook_id == hook.id)
    return agent, list(session.exec(started.order_by(newest_first).limit(RECENT)))
