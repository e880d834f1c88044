"""Requests for a person's decision. The first decision wins, and it names what was shown."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.errors import Conflict, GraftError, Unavailable
from grafthost.ledger import agents, audit, memories
from grafthost.ledger.database import add, get
from grafthost.ledger.tables import Approval, ApprovalStatus, Delivery, Repair, Run, now
from grafthost.ledger.tables.budgets import Pause
from grafthost.signals.alerts import raise_alert


class Vote(BaseModel):
    by: str  # a token's name, which after a sign-in is the account's
    comment: str | None = None
    always: bool = False
    at: datetime = Field(default_factory=now)

    def is_from_the_same_person(self, other: "Vote") -> bool:
        return self.by.casefold().split() == other.by.casefold().split()


def request(
    session: Session,
    kind: str,
    about: Run | Repair | Approval,
    summary: str,
    subject: dict[str, Any],
) -> Approval:
    owner = {name: getattr(about, name) for name in ("agent_id", "agent", "team")}
    approval = Approval(kind=kind, **owner, summary=summary, subject=subject, digest="")
    approval.digest = _digest_of(approval)
    approval.run_id = about.id if isinstance(about, Run) else None
    note(session, "request", approval)
    alert(session, "approval", approval, f"A request ({kind}) waits for a person")
    return add(session, approval)


def lock(session: Session, id: str) -> Approval:
    """Locks are taken in one order: its runs or its repair, then the approval, then calls."""
    if run_id := session.exec(select(Approval.run_id).where(Approval.id == id)).first():
        sharing = session.exec(select(Pause.run_id).where(Pause.approval_id == id))
        waiting = select(Run.id).where(col(Run.id).in_([run_id, *sharing]))
        session.exec(waiting.order_by(col(Run.id)).with_for_update())
    else:
        session.exec(select(Repair.id).where(Repair.approval_id == id).with_for_update())
    return get(session, Approval, id, lock=True)


def check(approval: Approval, seen: str) -> None:
    if approval.status != ApprovalStatus.PENDING:
        why = f" by {approval.decided_by}" if approval.error is None else f": {approval.error}"
        raise Conflict(f"{approval.id} is already {approval.status}{why}")
    if seen != approval.digest:
        raise Conflict(f"that digest is not the one of {approval.id}; review it again")


def approve(session: Session, approval: Approval, vote: Vote, reviewers: int) -> None:
    """It stays pending until this many different people have approved it."""
    if vote.always and not approval.subject.get("always"):
        raise GraftError(f"{approval.id} offers no standing grant; approve it without `always`")
    votes = list(map(Vote.model_validate, approval.votes))
    if not any(map(vote.is_from_the_same_person, votes)):
        votes.append(vote)
    elif len(votes) < reviewers:
        raise Conflict(f"{vote.by} has approved {approval.id} already; it needs someone else")
    approval.votes = [each.model_dump(mode="json") for each in votes]
    if is_final := len(votes) >= reviewers:
        _decide(session, approval, ApprovalStatus.APPROVED, vote)
        approval.delivery = Delivery.DUE
    note(session, "approve", approval, by=vote.by, is_final=is_final, always=vote.always)


def reject(session: Session, approval: Approval, vote: Vote) -> None:
    _decide(session, approval, ApprovalStatus.REJECTED, vote)
    agents.keep_snapshots(session, approval.id, {})
    note(session, "reject", approval, by=vote.by)


def _decide(session: Session, approval: Approval, status: ApprovalStatus, vote: Vote) -> None:
    approval.status, approval.comment = status, vote.comment
    approval.decided_by, approval.decided_at = vote.by, vote.at
    memories.learn_later(session, approval.agent_id, approval.id)


def statement(approval: Approval) -> dict[str, Any]:
    """What the host signs of a decision. The digest covers the diff and the evidence."""
    decided_at = approval.decided_at and approval.decided_at.astimezone(UTC).isoformat()
    decision = {
        "status": approval.status,
        "reviewer": approval.decided_by,
        "approvers": [vote["by"] for vote in approval.votes],
        "at": decided_at,
        "dropped": approval.dropped,
    }
    return {
        "approval": approval.id,
        "digest": _digest_of(approval),
        **_destination(approval),
        **decision,
    }


def reword(approval: Approval, summary: str) -> None:
    """A decision on the old words no longer counts."""
    approval.summary, approval.votes = summary, []
    approval.digest = _digest_of(approval)


def supersede(session: Session, approval: Approval, reason: str) -> None:
    approval.status, approval.error = ApprovalStatus.SUPERSEDED, reason
    agents.keep_snapshots(session, approval.id, {})
    note(session, "supersede", approval, reason=reason)


def note_delivery(
    session: Session, id: str, error: Exception | None, link: str | None = None
) -> Approval:
    """Record how the approved act went. After a conflict it can never be done."""
    approval = get(session, Approval, id, lock=True)
    if approval.delivery == Delivery.DUE:
        approval.delivery = Delivery.FAILED if error else Delivery.DONE
        approval.error, approval.link = str(error) if error else None, link
        outcome = {"error": approval.error, "link": link, **_destination(approval)}
        note(session, "fail" if error else "deliver", approval, by=audit.HOST, **outcome)
        if isinstance(error, Unavailable) and error.kind == "credentials":
            alert(session, "credential", approval, f"An approved patch was not pushed: {error}")
        if isinstance(error, Conflict):
            supersede(session, approval, str(error))
    return approval


def deliver_again(session: Session, id: str) -> Approval:
    approval = get(session, Approval, id, lock=True)
    if (approval.kind, approval.status, approval.delivery) != (
        "patch",
        ApprovalStatus.APPROVED,
        Delivery.FAILED,
    ):
        raise Conflict(f"{id} has no failed push to retry: it is {approval.status}")
    approval.delivery, approval.error, approval.attempt = Delivery.DUE, None, approval.attempt + 1
    note(session, "retry", approval)
    return approval


def note(session: Session, act: str, approval: Approval, **details: Any) -> None:
    about = {name: getattr(approval, name) for name in ("team", "kind", "agent", "digest")}
    audit.record(session, f"approval.{act}", approval.id, **about, run=approval.run_id, **details)


def alert(session: Session, kind: str, approval: Approval, news: str) -> None:
    """It leaves out the summary, which may hold a stranger's words or someone's data."""
    raise_alert(
        session,
        kind,
        team=approval.team,
        agent=approval.agent,
        run_id=approval.run_id,
        message=f"{news}. To see it: graft review {approval.id}",
        key=approval.id,
    )


def _destination(approval: Approval) -> dict[str, Any]:
    keys = ("url", "ref", "base", "commit")
    return {key: approval.subject[key] for key in keys if key in approval.subject}


def _digest_of(approval: Approval) -> str:
    return digest(approval.kind, approval.agent, approval.summary, approval.subject)
