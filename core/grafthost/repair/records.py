"""Repairs in the ledger: one for each failure of each commit."""

from collections.abc import Sequence

from sqlmodel import Session, and_, col, or_, select

from grafthost.approvals import inbox
from grafthost.common.folders import digest
from grafthost.errors import Conflict
from grafthost.ledger import agents
from grafthost.ledger.database import add_unless_present, get
from grafthost.ledger.tables import (
    Agent,
    Approval,
    ApprovalStatus,
    Delivery,
    Repair,
    RepairStatus,
    Run,
)
from grafthost.repair.patches import Earlier, Patch
from grafthost.repos.failures import Failure
from grafthost.repos.sources import Pin

# An agent reports its own defects, so it could report any number.
MAX_OPEN = 5
MAX_EARLIER = 200


def open_for(session: Session, agent: Agent, failure: Failure, place: str = "") -> Repair | None:
    """A new repair, unless this failure has had one. A run's failure is named by its place."""
    mark = digest(agent.id, failure.origin.commit, failure.kind, place)
    if place and len(_live(session, agent.id)) >= MAX_OPEN:
        return None
    described = failure.model_dump(mode="json")
    repair = Repair(
        agent_id=agent.id, agent=agent.name, team=agent.team, fingerprint=mark, failure=described
    )
    stored = add_unless_present(session, repair, col(Repair.fingerprint) == mark)
    return repair if stored is repair else None


def supersede(
    session: Session, agent_id: str, reason: str, pins: Sequence[Pin] = (), loads: bool = True
) -> None:
    """Drop the repairs and proposals that these commits have no use for."""
    for repair in _live(session, agent_id):
        failure = Failure.model_validate(repair.failure)
        if failure.origin in pins and (failure.kind == "run" or not loads):
            continue
        approval = (
            get(session, Approval, repair.approval_id, lock=True) if repair.approval_id else None
        )
        repair.fingerprint = None
        if approval is None or approval.status == ApprovalStatus.PENDING:
            repair.status = RepairStatus.SUPERSEDED
        if approval and approval.status == ApprovalStatus.PENDING:
            inbox.supersede(session, approval, reason)


def abandon(session: Session, agent_id: str, reason: str) -> None:
    """Also what no live repair stands for: a reviewer's revert, and a push that failed."""
    supersede(session, agent_id, reason)
    is_unpushed = and_(
        Approval.status == ApprovalStatus.APPROVED, Approval.delivery == Delivery.FAILED
    )
    patches = select(Approval).where(Approval.agent_id == agent_id, Approval.kind == "patch")
    unlanded = patches.where(or_(Approval.status == ApprovalStatus.PENDING, is_unpushed))
    for approval in session.exec(unlanded.with_for_update()).all():
        inbox.supersede(session, approval, reason)


def propose(
    session: Session,
    about: Repair | Approval | Run,
    summary: str,
    patch: Patch,
    packs: dict[str, bytes],
) -> Approval:
    approval = inbox.request(session, "patch", about, summary, patch.model_dump(mode="json"))
    agents.keep_snapshots(session, approval.id, packs)
    return approval


def stage(session: Session, id: str, summary: str, patch: Patch, packs: dict[str, bytes]) -> Repair:
    repair = get(session, Repair, id, lock=True)
    if repair.status == RepairStatus.WORKING:
        approval = propose(session, repair, summary, patch, packs)
        repair.status, repair.approval_id = RepairStatus.STAGED, approval.id
    return repair


def give_up(session: Session, id: str, note: str) -> None:
    repair = get(session, Repair, id, lock=True)
    if repair.status == RepairStatus.WORKING:
        repair.status, repair.note = RepairStatus.GAVE_UP, note


def reopen(session: Session, id: str) -> Repair:
    repair = get(session, Repair, id, lock=True)
    if repair.status != RepairStatus.GAVE_UP:
        raise Conflict(f"only a repair that gave up can be retried, and {id} is {repair.status}")
    return _next_attempt(repair)


def revise(session: Session, approval: Approval) -> Repair:
    repair = session.exec(
        select(Repair).where(Repair.approval_id == approval.id).with_for_update()
    ).first()
    if repair is None:
        raise Conflict(f"{approval.id} came from no repair, so it can only be approved or rejected")
    return _next_attempt(repair)


def earlier(session: Session, agent_id: str, url: str) -> list[Earlier]:
    patches = select(Approval).where(Approval.agent_id == agent_id, Approval.kind == "patch")
    rows = session.exec(patches.order_by(col(Approval.id).desc()).limit(MAX_EARLIER))
    found = [(row, Patch.model_validate(row.subject)) for row in rows]
    reverted = {patch.reverts for row, patch in found if row.delivery == Delivery.DONE}
    return [Earlier(row, patch, row.id in reverted) for row, patch in found if patch.url == url]


def _live(session: Session, agent_id: str) -> Sequence[Repair]:
    live = select(Repair).where(Repair.agent_id == agent_id, col(Repair.fingerprint).is_not(None))
    return session.exec(live.with_for_update()).all()


def _next_attempt(repair: Repair) -> Repair:
    repair.status, repair.attempt = RepairStatus.WORKING, repair.attempt + 1
    repair.note = repair.approval_id = None
    return repair
