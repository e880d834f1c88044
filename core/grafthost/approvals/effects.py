"""A write's entries in the journal and the audit log: one before it is sent, and one after."""

from typing import Any

from sqlmodel import Session

from grafthost.approvals import holds, inbox
from grafthost.common.folders import digest
from grafthost.errors import Refused
from grafthost.ledger import audit, journal, runs
from grafthost.ledger.database import get
from grafthost.ledger.tables import Approval, ApprovalStatus, Call, Delivery, Effect, Run, now

_OUTCOMES: dict[str | None, str] = {Effect.COMMITTED: "commit", Effect.PREPARED: "doubt"}


def prepare(session: Session, run: Run, call: Call, authority: str) -> None:
    """For a write that a grant covers."""
    _stamp(call, authority)
    runs.prepare(session, run, call)
    _note(session, "prepare", run, call)


def claim(session: Session, approval: Approval, call: Call) -> None:
    """For a write that was approved. Only one claim succeeds, whichever hosts make them."""
    run = get(session, Run, call.owner, lock=True)
    if run.status not in runs.UNENDED:
        raise Refused(f"its run was {run.status} before it could be sent")
    if get(session, Call, call.id, lock=True).effect != Effect.HELD:
        raise Refused("another host has taken it over")
    approvers = " and ".join(vote["by"] for vote in approval.votes)
    _stamp(call, f"the approval {approval.id}, by {approvers}")
    call.effect = Effect.PREPARED
    journal.save(session, call)
    _note(session, "prepare", run, call)


def settle(session: Session, call: Call, was: str | None, approval_id: str | None) -> list[Run]:
    """Store the outcome, unless someone has moved the call on from what it `was`.

    An outcome that comes late, from a host that was frozen, ends the doubt that its silence caused.
    """
    run = get(session, Run, call.owner, lock=True)
    approval = get(session, Approval, approval_id, lock=True) if approval_id else None
    stored = get(session, Call, call.id, lock=True).effect
    if was == Effect.PREPARED:
        outcome = _OUTCOMES.get(call.effect, "fail")
        _note(session, outcome, run, call, was_overtaken=stored != was)
    did_arrive_after_all = stored is None and call.effect == Effect.COMMITTED
    if stored != was and not did_arrive_after_all:
        return []
    journal.save(session, call)
    if approval:
        approval.delivery = Delivery.DONE if call.effect == Effect.COMMITTED else Delivery.FAILED
        approval.error = call.error
    for doubt in holds.open_requests(session, run.id) if call.effect != Effect.PREPARED else ():
        if (doubt.status, doubt.subject["call"]) == (ApprovalStatus.PENDING, call.id):
            inbox.supersede(session, doubt, "the host that had it has now stored the outcome")
    return holds.wake(session, run.id)


def _stamp(call: Call, authority: str) -> None:
    call.route = {**(call.route or {}), "authority": authority, "sent_at": now().isoformat()}


def _note(session: Session, act: str, run: Run, call: Call, **details: Any) -> None:
    """The log is kept for good, so it has the request's digest, and not its query or body."""
    assert call.route
    audit.record(
        session,
        f"effect.{act}",
        run.id,
        team=run.team,
        by=audit.HOST,
        agent=run.agent,
        call=call.id,
        what=call.route["summary"].partition("?")[0],
        request=digest(call.request),
        authority=call.route["authority"],
        **details,
    )
