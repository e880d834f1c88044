"""Approvals and repairs."""

from http import HTTPStatus
from typing import Literal

from fastapi import Request, Response
from sqlmodel import Session, col, select

from grafthost import fleet
from grafthost.approvals import inbox, pauses
from grafthost.approvals.terms import Terms
from grafthost.decisions import Decision, Verdict
from grafthost.errors import GraftError
from grafthost.ledger import journal, runs, tables
from grafthost.ledger.tables import ApprovalStatus, RepairStatus, RunStatus
from grafthost.repair.patches import Patch
from grafthost.settings import Settings
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import Limit, overseers, owned, page_of, require_whole_host, reviewers
from grafthost.web.approval_shapes import Approval, Group, Outcome, Parked, Seen, Stakes
from grafthost.web.shapes import Page


@overseers.get("/approvals")
async def list_approvals(
    request: Request,
    agent: str | None = None,
    status: ApprovalStatus | None = None,
    run: str | None = None,
    limit: Limit = 50,
    before: str | None = None,
) -> Page[Approval]:
    rows, next = await page_of(
        request, tables.Approval, limit, before, run_id=run, agent=agent, status=status
    )
    host = host_of(request)
    items = await host.ledger.read(
        lambda session: [_shown(session, host.settings, row) for row in rows]
    )
    return Page(items=items, next=next)


@overseers.get("/approvals/{id}")
async def show_approval(request: Request, id: str) -> Approval:
    return await _show(request, await owned(request, tables.Approval, id))


@overseers.get("/approvals/{id}/bundle", response_class=Response)
async def download_patch(request: Request, id: str) -> Response:
    """A git bundle with the patch's commit as the branch `graft/ID`."""
    host = host_of(request)
    approval = await owned(request, tables.Approval, id)
    if approval.kind != "patch":
        raise GraftError(f"{id} is not a patch")
    patch = Patch.model_validate(approval.subject)
    pack = (await host.builder.git.packs(patch.pin))[patch.commit]
    header = f"# v2 git bundle\n-{patch.base} base\n{patch.commit} refs/heads/graft/{id}\n\n"
    return Response(header.encode() + pack, media_type="application/octet-stream")


@reviewers.post("/approvals/{id}/approve")
async def approve(request: Request, id: str, decision: Decision) -> Approval:
    """Answers once the commit is pushed, or the write is sent."""
    return await _decide(request, id, "approve", decision)


@reviewers.post("/approvals/{id}/reject")
async def reject(request: Request, id: str, decision: Decision) -> Approval:
    return await _decide(request, id, "reject", decision)


@reviewers.post("/approvals/{id}/revise")
async def revise(request: Request, id: str, decision: Decision) -> Approval:
    return await _decide(request, id, "revise", decision)


@reviewers.post("/approvals/{verdict}")
async def decide_group(
    request: Request, verdict: Literal["approve", "reject"], group: Group
) -> Page[Outcome]:
    """In the order given. One that fails does not stop the others."""
    choices, outcomes = group.model_dump(exclude={"items"}), []
    for item in group.items:
        decision = Decision(digest=item.digest, **choices)
        try:
            decided = await _decide(request, item.id, verdict, decision)
            outcomes.append(Outcome(id=item.id, status=HTTPStatus.OK, approval=decided))
        except GraftError as error:
            outcomes.append(Outcome(id=item.id, status=error.status, error=str(error)))
    return Page(items=outcomes)


@reviewers.post("/approvals/{id}/abort")
async def abort_its_run(request: Request, id: str, seen: Seen) -> Approval:
    approval = await owned(request, tables.Approval, id)
    inbox.check(approval, seen.digest)
    if approval.run_id is None:
        raise GraftError(f"{id} is a patch, and has no run to abort")
    await host_of(request).flow.abort(approval.run_id, f"aborted by {caller_of(request).name}")
    return await show_approval(request, id)


@reviewers.post("/approvals/{id}/revert", status_code=201)
async def revert(request: Request, id: str) -> Approval:
    published = await owned(request, tables.Approval, id)
    return await _show(request, await host_of(request).undoer.revert(published))


@reviewers.post("/runs/{id}/repair", status_code=202)
async def request_repair(request: Request, id: str) -> shapes.Repair:
    host = host_of(request)
    await owned(request, tables.Run, id)
    return await host.ledger.read(_with_usage, await host.retries.request_repair(id))


@reviewers.post("/approvals/{id}/retry")
async def retry_push(request: Request, id: str) -> Approval:
    await owned(request, tables.Approval, id)
    return Approval.of(await host_of(request).decisions.retry(id))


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
    await owned(request, tables.Repair, id)
    return await host.ledger.read(_with_usage, await host.retries.retry_repair(id))


async def _decide(request: Request, id: str, verdict: Verdict, decision: Decision) -> Approval:
    approval = await owned(request, tables.Approval, id)
    if verdict == "approve" and pauses.raises_a_teams_budget(approval):
        require_whole_host(request, "adding to a team's budget")
    decisions, by = host_of(request).decisions, caller_of(request).name
    return await _show(request, await decisions.decide(id, verdict, decision, by))


async def _show(request: Request, approval: tables.Approval) -> Approval:
    host = host_of(request)
    return await host.ledger.read(_shown, host.settings, approval)


def _with_usage(session: Session, repair: tables.Repair) -> shapes.Repair:
    return shapes.Repair(**repair.model_dump(), usage=journal.total_usage(session, repair.id))


def _shown(session: Session, settings: Settings, approval: tables.Approval) -> Approval:
    if approval.status != ApprovalStatus.PENDING:
        return Approval.of(approval)
    is_a_repair = approval.kind == "patch" and not approval.subject.get("goal")
    stakes = _stakes(session, approval) if is_a_repair else None
    terms = Terms.of(session, settings, approval)._asdict()
    return Approval.of(approval).model_copy(update={"stakes": stakes, **terms})


def _stakes(session: Session, patch: tables.Approval) -> Stakes:
    writers, dropped = _parked_with_effects(session, patch.agent_id), set(patch.dropped)
    parked = [
        Parked(
            id=run.id,
            text=run.event["text"][:200],
            created_at=run.created_at,
            already_sent=journal.receipts(session, run.id) if run.id in writers else [],
            is_dropped=run.id in dropped,
        )
        for run in runs.parked(session, patch.agent_id, lock=False)
    ]
    return Stakes(agent_is_down=bool(fleet.down(session, [patch.agent_id])), parked=parked)


def _parked_with_effects(session: Session, agent_id: str) -> set[str]:
    """Only these can have receipts, so the others need no query each."""
    parked = select(tables.Run.id).filter_by(status=RunStatus.PARKED, agent_id=agent_id)
    effects = select(tables.Call.owner).where(col(tables.Call.effect).is_not(None))
    return set(session.exec(effects.where(col(tables.Call.owner).in_(parked))))
