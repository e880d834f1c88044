"""Deletes old records, a few at a time, so that no event waits long for the database."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, delete, exists, func, select

from grafthost.ledger import audit, chain, journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.signatures import Signer
from grafthost.ledger.tables import (
    Agent,
    Approval,
    ApprovalStatus,
    Call,
    Delivery,
    Repair,
    RepairStatus,
    Run,
    Snapshot,
    Token,
    now,
)
from grafthost.ledger.tables.access import AuditEntry
from grafthost.ledger.tables.agents import SpentKey
from grafthost.ledger.tables.columns import id_at
from grafthost.settings.access import Retention

BATCH, BATCHES_AT_A_TIME = 100, 50
_NEVER_SENT_AGAIN = ("schedule", "agent", "step")  # the sources whose events only the host makes
log = logging.getLogger(__name__)


async def prune(ledger: Ledger, settings: Retention) -> None:
    """Safe on every host at once: each batch locks its rows, and skips those that are locked."""
    chores: list[tuple[float | None, Callable[[Session, datetime], int]]] = [
        (settings.approval_days, _approvals),
        (settings.approval_days, _repairs),
        (settings.run_days, _runs),
        (settings.run_days, _gateway_calls),
        (settings.audit_days, _expired_tokens),
        (settings.audit_days, lambda session, before: _entries(session, before, ledger.signer)),
    ]
    for days, batch in chores:
        for _ in range(BATCHES_AT_A_TIME if days else 0):
            if not await ledger.write(batch, now() - timedelta(days=days or 0)):
                break


def _runs(session: Session, before: datetime) -> int:
    other = aliased(Run)
    families_at_work = select(func.coalesce(other.root_id, other.id)).where(
        col(other.status).in_(UNENDED)
    )
    live = session.exec(select(Repair.failure).where(col(Repair.fingerprint).is_not(None)))
    evidence = [id for failure in live if (id := failure.get("run_id"))]
    old = select(Run.id, Run.dedupe_key, Run.agent_id, col(Run.event)["source"].as_string()).where(
        Run.id < id_at("run", before),
        col(Run.finished_at) < before,
        col(Run.status).not_in(UNENDED),
        func.coalesce(Run.root_id, Run.id).not_in(families_at_work),
        # A caller's receipts are partly in the journals of those it called, so it goes first.
        ~exists().where(col(other.id) == Run.parent_id),
        ~exists().where(col(Approval.run_id) == Run.id, _is_open()),
        col(Run.id).not_in(evidence),
    )
    rows = session.exec(old.order_by(Run.id).limit(BATCH).with_for_update(skip_locked=True)).all()
    ids = [id for id, *_ in rows]
    agents = set(session.exec(select(Agent.id).where(col(Agent.id).in_({row[2] for row in rows}))))
    # A signed delivery stays valid for ever, so what keeps it from running twice must too.
    session.add_all(
        SpentKey(key=key, agent_id=agent_id, run_id=id)
        for id, key, agent_id, source in rows
        if key and agent_id in agents and source not in _NEVER_SENT_AGAIN
    )
    session.exec(delete(Call).where(col(Call.owner).in_(ids)))
    session.exec(delete(Run).where(col(Run.id).in_(ids)))
    return len(ids)


def _gateway_calls(session: Session, before: datetime) -> int:
    old = select(Call.id).where(
        Call.id < id_at("call", before),
        col(Call.owner).startswith(journal.GATEWAY),
    )
    ids = session.exec(old.limit(BATCH).with_for_update(skip_locked=True)).all()
    session.exec(delete(Call).where(col(Call.id).in_(ids)))
    return len(ids)


def _approvals(session: Session, before: datetime) -> int:
    old = select(Approval.id).where(
        func.coalesce(Approval.decided_at, Approval.created_at) < before,
        ~_is_open(),
        ~exists().where(col(Run.id) == Approval.run_id, col(Run.status).in_(UNENDED)),
        ~exists().where(
            col(Repair.approval_id) == Approval.id, col(Repair.fingerprint).is_not(None)
        ),
    )
    ids = session.exec(old.limit(BATCH).with_for_update(skip_locked=True)).all()
    session.exec(delete(Snapshot).where(col(Snapshot.owner).in_(ids)))
    session.exec(delete(Approval).where(col(Approval.id).in_(ids)))
    return len(ids)


def _repairs(session: Session, before: datetime) -> int:
    """One that still has its fingerprint is what keeps a failure from being repaired again."""
    old = select(Repair.id).where(
        Repair.created_at < before,
        col(Repair.fingerprint).is_(None),
        Repair.status != RepairStatus.WORKING,
        ~exists().where(col(Approval.id) == Repair.approval_id),
    )
    ids = session.exec(old.limit(BATCH).with_for_update(skip_locked=True)).all()
    session.exec(delete(Call).where(col(Call.owner).in_(ids)))
    session.exec(delete(Repair).where(col(Repair.id).in_(ids)))
    return len(ids)


def _expired_tokens(session: Session, before: datetime) -> int:
    old = select(Token.id).where(col(Token.expires_at) < before).limit(BATCH)
    return session.exec(delete(Token).where(col(Token.id).in_(old))).rowcount


def _entries(session: Session, before: datetime, signer: Signer) -> int:
    """Only as far as the chain verifies, or a forged date would have the host destroy evidence."""
    # By whole days, as each batch leaves an entry that a later one must delete.
    day, oldest = before.date().isoformat(), select(AuditEntry).order_by(col(AuditEntry.number))
    if not any(entry.at < day for entry in session.exec(oldest.limit(1)).all()):
        return 0
    head = audit.lock_head(session, signer)
    walk = chain.Walk(signer.public_key, head.pruned_number, head.pruned_digest)
    first = head.pruned_number
    for entry in session.exec(oldest.limit(BATCH)).all():
        if entry.at >= day:
            break
        walk.step(chain.record_of(entry))
        if walk.problems or walk.digest is None:
            log.warning("the audit log is not pruned: %s", walk.problems[0])
            break
        session.delete(entry)
        head.pruned_number, head.pruned_digest = walk.number, walk.digest
    if count := head.pruned_number - first:
        audit.sign_head(head, signer)
        audit.record(session, "audit.prune", f"entries to {head.pruned_number}", team=None)
    return count


def _is_open() -> ColumnElement[bool]:
    is_due = col(Approval.delivery).is_not_distinct_from(Delivery.DUE)
    return (col(Approval.status) == ApprovalStatus.PENDING) | is_due
