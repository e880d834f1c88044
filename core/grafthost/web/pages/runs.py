"""Runs: the list, one run's timeline, and two runs compared."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

from fastapi import Request, Response
from sqlmodel import Session, select

from grafthost.errors import NotFound, Refused
from grafthost.goals.shapes import SOURCE as GOAL
from grafthost.ledger import journal, tables
from grafthost.ledger.database import get, missing
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import RunStatus
from grafthost.web.access import host_of
from grafthost.web.api import fleet, goals, inbox, runs
from grafthost.web.api.common import owned
from grafthost.web.approval_shapes import Approval
from grafthost.web.pages import steps
from grafthost.web.pages.common import ask, enter_team, may, render, require, signed_in
from grafthost.web.pages.filters import full_name
from grafthost.web.shapes import Run

router = signed_in()
INLINE_REQUESTS = 10


@router.get("/runs")
async def listing(
    request: Request,
    agent: str = "",
    status: RunStatus | Literal[""] = "",
    before: str | None = None,
) -> Response:
    """`agent` is TEAM/NAME, or a name in any team."""
    known = (await ask(request, fleet.list_agents)).items
    names = sorted((f"{each.team}/{each.name}", full_name(each.team, each.name)) for each in known)
    team, _, name = agent.rpartition("/")
    if team:
        enter_team(request, team)
    found = await ask(request, runs.list_runs, agent=name, status=status or None, before=before)
    return await render(request, "runs/list", runs=found, agents=names, statuses=list(RunStatus))


@router.get("/runs/new")
async def new_goal(request: Request) -> Response:
    require(request, goals.start_goal)
    return await render(request, "runs/new")


@router.get("/runs/{id}")
async def one(request: Request, id: str) -> Response:
    run, row = await ask(request, runs.show_run, id), await owned(request, tables.Run, id)
    watch = host_of(request).flow.preparing.running.get(id)
    stages = steps.of_stages(row.stages or ()) + steps.of_stopwatch(watch)
    calls, waits = await calls_of(request, run), await requests_of(request, run)
    has_ended = run.status not in UNENDED
    has_stopped, is_goal = has_ended or run.status == RunStatus.PARKED, run.event.source == GOAL
    may_retry = has_stopped and not run.step and may(request, runs.retry_run)
    pending = [each for each in waits if each.status == tables.ApprovalStatus.PENDING]
    progress, proposal, ends = None, None, {}
    if is_goal or row.graph:
        progress = await ask(request, goals.show_progress, id)
        ends = await host_of(request).ledger.read(_ends_of_steps, id)
        pending = await _approvals(request, progress.awaits[:INLINE_REQUESTS])
    if is_goal and run.output and (staged := run.output.get("approval")):
        proposal = next(iter(await _approvals(request, [staged])), None)
    return await render(
        request,
        "runs/run",
        run=run,
        has_ended=has_ended,
        may_retry=may_retry,
        receipts=await host_of(request).ledger.read(journal.receipts, id) if may_retry else [],
        steps=steps.of_run(run, stages, calls, waits, ends),
        pending=pending,
        is_goal=is_goal,
        progress=progress and progress.model_dump(),
        proposal=proposal,
    )


@router.get("/runs/{id}/compare")
async def compare(request: Request, id: str, other: str) -> Response:
    pair = [await ask(request, runs.show_run, each) for each in (other.strip(), id)]
    first, second = [steps.of_calls(await calls_of(request, each)) for each in pair]
    return await render(request, "runs/compare", runs=pair, pairs=steps.side_by_side(first, second))


@router.get("/steps/{id}")
async def step(request: Request, id: str) -> Response:
    """Apart from its timeline, as each prompt holds all those before it."""
    require(request, runs.list_calls)
    call = await host_of(request).ledger.read(get, tables.Call, id)
    try:
        await owned(request, tables.Run if call.owner[:4] == "run_" else tables.Repair, call.owner)
    except NotFound:  # whose message would name another team's run
        raise missing(tables.Call, id) from None
    return await render(request, "runs/step", step=steps.of_call(call))


async def calls_of(request: Request, run: Run) -> list[tables.Call]:
    """None, for a role that may not read journals."""
    if not may(request, runs.list_calls):
        return []
    return (await ask(request, runs.list_calls, run.id)).items


async def requests_of(request: Request, run: Run) -> list[Approval]:
    if not may(request, inbox.list_approvals):
        return []
    return (await ask(request, inbox.list_approvals, run=run.id, limit=1000)).items


def _ends_of_steps(session: Session, id: str) -> dict[str, datetime | None]:
    children = session.exec(select(tables.Run.step, tables.Run.finished_at).filter_by(parent_id=id))
    return {path.rpartition("/")[2]: end for path, end in children if path}


async def _approvals(request: Request, ids: list[str]) -> list[Approval]:
    """Those that the person may read, and that retention has left."""
    found = []
    for id in ids:
        with suppress(Refused, NotFound):
            found.append(await ask(request, inbox.show_approval, id))
    return found
