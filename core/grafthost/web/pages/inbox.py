"""What waits for a person, and what was decided."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from sqlmodel import Session, col, or_, select

from grafthost.errors import GraftError
from grafthost.goals.shapes import SOURCE as GOAL
from grafthost.ledger import journal, tables
from grafthost.ledger.tables import ApprovalStatus, Delivery, RepairStatus, RunStatus
from grafthost.web.access import host_of
from grafthost.web.api import inbox, runs
from grafthost.web.api.common import owned, page_of
from grafthost.web.approval_shapes import MAX_GROUP, Approval
from grafthost.web.pages import diffs, steps
from grafthost.web.pages.common import PAGE, ask, render, require, signed_in

router = signed_in()
ALONE = ("patch", "plan", "question", "uncertain")  # the kinds that no group may have


@router.get("/inbox")
async def waiting(request: Request, before: str | None = None) -> Response:
    pending = await ask(request, inbox.list_approvals, status=ApprovalStatus.PENDING, before=before)
    unpushed, _ = await page_of(
        request,
        tables.Approval,
        PAGE,
        None,
        kind="patch",
        status=ApprovalStatus.APPROVED,
        delivery=Delivery.FAILED,
    )
    repairs = [
        each
        for status in (RepairStatus.WORKING, RepairStatus.GAVE_UP)
        for each in (await ask(request, inbox.list_repairs, status=status)).items
    ]
    parked = await ask(request, runs.list_runs, status=RunStatus.PARKED, limit=10)
    return await render(
        request,
        "inbox/waiting",
        pending=pending,
        unpushed=unpushed,
        repairs=repairs,
        parked=parked,
        ALONE=ALONE,
    )


@router.get("/inbox/history")
async def history(request: Request, q: str = "", before: str | None = None) -> Response:
    require(request, inbox.list_approvals)
    table = tables.Approval
    conditions = [col(table.status) != ApprovalStatus.PENDING]
    searched = (table.id, table.kind, table.agent, table.status, table.summary)
    for word in q.split()[:10]:
        columns = map(col, (*searched, table.decided_by, table.comment))
        conditions.append(or_(*(each.icontains(word, autoescape=True) for each in columns)))
    rows, next = await page_of(request, table, PAGE, before, *conditions)
    return await render(request, "inbox/history", approvals=rows, next=next)


@router.get("/inbox/group")
async def group(
    request: Request, id: Annotated[list[str] | None, Query(max_length=MAX_GROUP)] = None
) -> Response:
    if not id:
        raise GraftError("tick the requests in the inbox that you want to decide together")
    approvals = [await ask(request, inbox.show_approval, each) for each in dict.fromkeys(id)]
    if any(each.kind in ALONE for each in approvals):
        raise GraftError("a patch, a plan, a question or a doubt is decided on its own page")
    return await render(request, "inbox/group", approvals=approvals)


@router.get("/inbox/{id}")
async def proposal(request: Request, id: str) -> Response:
    approval = await ask(request, inbox.show_approval, id)
    if approval.kind != "patch":
        return await render(request, "inbox/request", approval=approval)
    repair, usage, may_revise = await host_of(request).ledger.read(_work_behind, approval)
    files = await asyncio.to_thread(diffs.files_in, dict(approval)["diff"])
    return await render(
        request,
        "inbox/patch",
        approval=approval,
        files=files,
        repair=repair,
        usage=usage,
        may_revise=may_revise,
    )


@router.get("/repairs/{id}")
async def transcript(request: Request, id: str) -> Response:
    require(request, inbox.list_repairs)
    repair = await owned(request, tables.Repair, id)
    ledger = host_of(request).ledger
    return await render(
        request,
        "inbox/repair",
        repair=repair,
        usage=await ledger.read(journal.total_usage, id),
        steps=steps.timeline(steps.of_calls(await ledger.read(journal.calls, id))),
    )


def _work_behind(session: Session, patch: Approval) -> tuple[tables.Repair | None, Any, bool]:
    """Its repair if it has one, what making it used, and whether it can be made anew."""
    if (goal := dict(patch).get("goal")) and (run := session.get(tables.Run, goal)):
        return None, run.usage, run.event["source"] == GOAL
    repair = session.exec(select(tables.Repair).filter_by(approval_id=patch.id)).first()
    return repair, journal.total_usage(session, repair.id) if repair else None, bool(repair)
