"""Applying a file."""

from functools import partial
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from grafthost.common import teams
from grafthost.common.formats import Strict, validate
from grafthost.declarations.applying import Application, Rights
from grafthost.declarations.plans import Change
from grafthost.declarations.shapes import Declaration
from grafthost.errors import Refused
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of
from grafthost.web.api import hooks
from grafthost.web.api.common import (
    admins,
    check_grantable,
    require_whole_host,
    scope_of,
    source_for,
    team_of,
)


class NewApplication(Strict):
    file: dict[str, Any]
    dry_run: bool = False
    prune: bool = False


class AppliedAgent(shapes.Agent):
    hooks: dict[str, hooks.Hook]  # by their labels in the file


class Applied(BaseModel):
    team: str
    changes: list[Change]
    agents: list[AppliedAgent]


@admins.post("/apply")
async def apply(request: Request, new: NewApplication) -> Applied:
    host, file = host_of(request), validate(Declaration, new.file, "the file")
    if file.team is not None:
        if scope_of(request) not in (None, file.team):
            raise Refused(f"the file is for the team {file.team}, and not {scope_of(request)}")
        request.state.team = teams.check_name(file.team)
    if file.model_list is not None or file.model_map is not None:
        require_whole_host(request, "setting models")
    rights = Rights(
        partial(source_for, request),
        partial(check_grantable, request),
        may_loosen_policy=caller_of(request).team is None,
    )
    application = Application(host, file, team_of(request), new.prune, rights)
    changes = await (application.plan() if new.dry_run else application.carry_out())
    agents = [
        AppliedAgent(
            **dict(shapes.Agent.of(agent)),
            hooks={label: hooks.Hook.shown(hook, host) for label, hook in its_hooks.items()},
        )
        for agent, its_hooks in await host.ledger.read(application.result)
    ]
    return Applied(team=application.team, changes=changes, agents=agents)
