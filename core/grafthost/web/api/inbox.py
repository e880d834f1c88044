"""Approvals and repairs."""

from typing import Literal

from fastapi import Request, Response
from sqlmodel import Session

from grafthost.decisions import Decision
from grafthost.errors import GraftError
from grafthost.ledger import journal, runs, tables
from grafthost.ledger.database import get
from grafthost.ledger.tables import ApprovalStatus, RepairStatus
from grafthost.repair.patches import Patch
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
    items = await host_of(request).ledger.read(
        lambda session: [_shown(session, row) for row in rows]
    )
    return Page(items=items, next=next)


@overseers.get("/approvals/{id}")
async def show_approval(request: Request, id: str) -> shapes.Approval:
    return await host_of(request).ledger.read(
        lambda session: _shown(session, get(session, tables.Approval, id))
    )


@overseers.get("/approvals/{id}/bundle", response_class=Response)
async def download_patch(request: Request, id: str) -> Response:
    """A git bundle with the patch's commit as the branch `graft/ID`."""
    host = host_of(request)
    approval = await host.ledger.read(get, tables.Approval, id)
    if approval.kind != "patch":
        raise GraftError(f"{id} is not a patch")
    patch = Patch.model_validate(approval.subject)
    pack = (await host.builder.git.packs(patch.pin))[patch.commit]
    header = f"# v2 git bundle\n-{patch.base} base\n{patch.commit} refs/heads/graft/{id}\n\n"
    return Response(header.encode() + pack, media_type="application/octet-stream")


@reviewers.post("/approvals/{id}/approve")
async def approve(request: Request, id: str, decision: Decision) -> shapes.Approval:
    """Answers once the commit is pushed, or the write is sent."""
    return await _decide(request, id, "approve", decision)


@reviewers.post("/approvals/{id}/reject")
async def reject(request: Request, id: str, decision: Decision) -> shapes.Approval:
    return await _decide(request, id, "reject", decision)


@reviewers.post("/approvals/{id}/revise")
async def revise(request: Request, id: str, decision: Decision) -> shapes.Approval:
    return await _decide(request, id, "revise", decision)


@reviewers.post("/approvals/{id}/revert", status_code=201)
async def revert(request: Request, id: str) -> shapes.Approval:
    host = host_of(request)
    staged = await host.undoer.revert(await host.ledger.read(get, tables.Approval, id))
    return await host.ledger.read(_shown, staged)


@reviewers.post("/runs/{id}/repair", status_code=202)
async def request_repair(request: Request, id: str) -> shapes.Repair:
    host = host_of(request)
    return await host.ledger.read(_with_usage, await host.fleet.request_repair(id))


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
    items = await host_of(request).ledger.read(
        lambda session: [_with_usage(session, row) for row in rows]
    )
    return Page(items=items, next=next)


@reviewers.post("/repairs/{id}/retry", status_code=202)
async def retry_repair(request: Request, id: str) -> shapes.Repair:
    host = host_of(request)
    return await host.ledger.read(_with_usage, await host.fleet.retry_repair(id))


async def _decide(
    request: Request, id: str, verdict: Literal["approve", "reject", "revise"], decision: Decision
) -> shapes.Approval:
    decisions, by = host_of(request).decisions, caller_of(request).name
    return shapes.Approval.of(await decisions.decide(id, verdict, decision, by))


def _with_usage(session: Session, repair: tables.Repair) -> shapes.Repair:
    return shapes.Repair(**repair.model_dump(), usage=journal.total_usage(session, repair.id))


def _shown(session: Session, approval: tables.Approval) -> shapes.Approval:
    agent = session.get(tables.Agent, approval.agent_id)
    if agent is None or (approval.kind, approval.status) != ("patch", ApprovalStatus.PENDING):
        return shapes.Approval.of(approval)
    parked = [
        shapes.Parked(
            id=run.id,
            text=run.event["text"][:200],
            created_at=run.created_at,
            already_sent=journal.receipts(session, run.id),
        )
        for run in runs.parked(session, agent.id)
    ]
    stakes = shapes.Stakes(
        agent_is_down=bool(agent.problem and (parked or not agent.last_good)), parked=parked
    )
    return shapes.Approval.of(approval).model_copy(update={"stakes": stakes})
