"""Goals, and the progress of any run that has steps."""

from typing import Annotated

from fastapi import Header, Request, Response

from grafthost.errors import Conflict
from grafthost.goals import progress
from grafthost.goals.shapes import Goal
from grafthost.ledger import runs, tables
from grafthost.ledger.work import Work
from grafthost.repos.locations import Location
from grafthost.web import shapes
from grafthost.web.access import host_of
from grafthost.web.api.common import admins, owned, readers, source_for
from grafthost.web.api.runs import answer_with


class NewGoal(Goal):
    repo: Location


@admins.post("/goals", status_code=202)
async def start_goal(
    request: Request,
    response: Response,
    new: NewGoal,
    wait: bool = False,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> shapes.Run:
    host, goal = host_of(request), Goal.model_validate(new.model_dump(exclude={"repo"}))
    run = await host.goals.start(
        source_for(request, new.repo.source), goal, idempotency_key or None
    )
    if idempotency_key and run.event["text"] != host.secrets.redact(goal.text, run.team):
        raise Conflict(f"that Idempotency-Key was already used for another goal, in {run.id}")
    return await answer_with(request, response, run, wait)


@readers.get("/runs/{id}/progress")
async def show_progress(request: Request, id: str) -> progress.Progress:
    return await host_of(request).ledger.read(progress.of, await owned(request, tables.Run, id))


@admins.post("/runs/{id}/resume")
async def resume_run(request: Request, id: str) -> shapes.Run:
    """Take up the work of a command that died. A serving host does so by itself."""
    host, run = host_of(request), await owned(request, tables.Run, id)
    await host.membership.adopt_neighbours()
    await host.durable.resume(run.agent_id)
    is_elsewhere = run.status in runs.ACTIVE and await host.durable.is_elsewhere(Work.of(run))
    if is_elsewhere and not host.durable.is_serving:
        raise Conflict(f"another process has {id}. If that was `graft serve`, start it again")
    return shapes.Run.of(run)
