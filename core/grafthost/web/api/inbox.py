"""Approvals and repairs."""

from fastapi import Request

from grafthost.ledger import tables
from grafthost.ledger.database import get
from grafthost.ledger.tables import ApprovalStatus, RepairStatus
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import Limit, overseers, page_of, reviewers
from grafthost.web.shapes import Page


@overseers.get("/approvals")
async def list_approvals(
    request: Request,
    agent: str | None = None,
    status: ApprovalStatus | None = None,
    run: str | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Approval]:
    rows, next = await page_of(
        request, tables.Approval, limit, before, run_id=run, agent=agent, status=status
    )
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
    return shapes.Approval.of(await host_of(request).decisions.retry(id))


@overseers.get("/repairs")
async def list_repairs(
    request: Request,
    agent: str | None = None,
    status: RepairStatus | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[shapes.Repair]:
    rows, next = await page_of(request, tables.Repair, limit, before, agent=agent, status=status)
    return Page(items=[shapes.Repair.model_validate(row) for row in rows], next=next)


@reviewers.post("/repairs/{id}/retry", status_code=202)
async def retry_repair(request: Request, id: str) -> shapes.Repair:
    return shapes.Repair.model_validate(await host_of(request).fleet.retry_repair(id))


async def _decide(
    request: Request, id: str, verdict: ApprovalStatus, decision: shapes.Decision
) -> shapes.Approval:
    decisions, by = host_of(request).decisions, caller_of(request).name
    return shapes.Approval.of(
        await decisions.decide(id, verdict, decision.digest, by, decision.comment)
    )
