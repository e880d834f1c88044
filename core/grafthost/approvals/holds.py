"""Runs that wait. A decision fills in the call that asked, and the run is then replayed."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from sqlmodel import Session, col, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from grafthost.approvals import doubts, inbox, pauses
from grafthost.errors import GraftError, Refused
from grafthost.ledger import journal, runs
from grafthost.ledger.database import get
from grafthost.ledger.tables import (
    Approval,
    ApprovalStatus,
    Call,
    Delivery,
    Effect,
    Pause,
    Run,
    RunStatus,
)


class Expired(Refused):
    kind = "expired"


class Hold(NamedTuple):
    kind: str  # an approval's, or `agent` for a run that waits for another
    summary: str
    subject: dict[str, Any]
    call: Call | None

    @classmethod
    def in_doubt(cls, call: Call, reason: str | None = None) -> Self:
        known = dict(call.route or {})
        reason = reason or call.error or "the host stopped before it had the answer"
        summary = known.pop("summary")
        return cls("uncertain", summary, {"request": call.request, "reason": reason, **known}, call)

    @property
    def status(self) -> RunStatus:
        return RunStatus.UNCERTAIN if self.kind == "uncertain" else RunStatus.WAITING


def place(session: Session, run: Run, hold: Hold) -> None:
    if hold.call is None:
        return
    if hold.kind == pauses.KIND:
        pauses.place(session, run, hold.call, hold.summary, hold.subject)
        return
    subject = {**hold.subject, "run": run.id, "call": hold.call.id, "suspicion": run.suspicion}
    if hold.kind == "write":
        hold.call.effect = Effect.HELD
    if hold.kind == "uncertain":
        if doubts.has_cleared_up(session, hold.call):
            return
        subject["receipts"] = journal.receipts(session, run.id)
    if run.suspicion:  # what a stranger may have steered is no pattern for the future
        subject.pop("always", None)
    journal.save(session, hold.call)
    inbox.request(session, hold.kind, run, hold.summary, subject)


def answer(session: Session, approval: Approval, *, wants_changes: bool = False) -> None:
    """Write a decision into the journal. Only an approved write is then still to be done."""
    if approval.kind == pauses.KIND:
        pauses.answer(session, approval)
        return
    call = get(session, Call, approval.subject["call"], lock=True)
    agreed = approval.status == ApprovalStatus.APPROVED
    if approval.kind == "write" and agreed:
        return
    approval.delivery = None
    if agreed and (faults := approval.subject.get("faults")):
        raise GraftError(f"this plan cannot run, as {faults[0]}; ask for changes, or reject it")
    if wants_changes:
        call.response = approval.comment
    elif approval.kind == "uncertain":
        doubts.resolve(session, approval, call, is_done=agreed)
    elif approval.status == ApprovalStatus.EXPIRED:
        _refuse(call, Expired(f"the request {approval.summary!r} expired: {approval.error}"))
    elif not agreed and approval.kind != "approval":
        why = f": {approval.comment}" if approval.comment else ""
        _refuse(call, Refused(f"{approval.decided_by} rejected {approval.summary!r}{why}"))
    elif approval.kind != "question":
        call.response = agreed
    elif approval.comment:
        call.response = approval.comment
    else:
        raise GraftError("a question needs an answer: give it as the comment")


def wake(session: Session, run_id: str | None) -> list[Run]:
    """Queue a run that has nothing left to wait for, and any that shared its wait."""
    released = pauses.release(session, run_id) if run_id else []
    return [run for id in released for run in _wake(session, id)]


def _wake(session: Session, run_id: str) -> list[Run]:
    run = session.get(Run, run_id, with_for_update=True, populate_existing=True)
    if run is None or run.status not in runs.HELD or open_requests(session, run.id):
        return []
    if runs.unended_children(session, run.id) and not (run.graph and _has_news(session, run)):
        return []
    return [runs.requeue(session, run)]


def _has_news(session: Session, run: Run) -> bool:
    """A graph goes on as soon as one of the steps that it stopped for does."""
    handed_on = select(Call.route, Call.usage).filter_by(owner=run.id, effect=Effect.DELEGATED)
    awaited = [route["run"] for route, usage in session.exec(handed_on) if route and usage is None]
    return any(each.status not in runs.HELD for each in runs.among(session, awaited))


def withdraw(session: Session, run_id: str, reason: str) -> None:
    pauses.leave(session, run_id)
    for approval in open_requests(session, run_id):
        if approval.status == ApprovalStatus.PENDING:
            inbox.supersede(session, approval, reason)


def open_requests(session: Session, run_id: str) -> list[Approval]:
    is_open = or_(Approval.status == ApprovalStatus.PENDING, Approval.delivery == Delivery.DUE)
    return list(session.exec(select(Approval).where(col(Approval.run_id) == run_id, is_open)))


def awaited_by(session: Session, run_ids: Sequence[str] | SelectOfScalar[str]) -> list[Approval]:
    """Their pending requests, and those for a budget on which they wait with others."""
    shared = select(Pause.approval_id).where(col(Pause.run_id).in_(run_ids))
    pending = select(Approval).where(
        Approval.status == ApprovalStatus.PENDING,
        or_(col(Approval.run_id).in_(run_ids), col(Approval.id).in_(shared)),
    )
    return list(session.exec(pending.order_by(Approval.id)))


def _refuse(call: Call, error: GraftError) -> None:
    call.effect = None
    journal.note_error(call, error)
