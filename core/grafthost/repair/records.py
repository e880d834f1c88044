"""Repairs in the ledger: one for each broken set of commits."""

from pydantic import BaseModel
from sqlmodel import Session, col, select

from grafthost.approvals import inbox
from grafthost.errors import Conflict
from grafthost.evidence.examiner import Evidence
from grafthost.folders import digest
from grafthost.ledger import agents
from grafthost.ledger.database import add_unless_present, get
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Repair, RepairStatus
from grafthost.repos.failures import Failure
from grafthost.repos.sources import Pin, Source


class Patch(BaseModel):
    """The subject of an approval: one commit, where it will go, and why it should."""

    url: str
    ref: str
    named_by: str | None = None  # the repo that named this one, if the operator did not
    base: str
    commit: str
    diff: str
    diagnosis: str
    traceback: str
    proposed_by: str
    explanation: str  # the proposer's own words, which are not evidence
    sandbox: str  # where it was worked out
    evidence: Evidence

    @property
    def pin(self) -> Pin:
        return Pin(
            source=Source.model_validate(self.model_dump(include={"url", "ref", "named_by"})),
            commit=self.commit,
            branch=self.ref,
        )


def fingerprint(agent: Agent, failure: Failure) -> str:
    return digest(agent.id, [pin.commit for pin in failure.pins], failure.kind)


def open_for(session: Session, agent: Agent, failure: Failure) -> Repair | None:
    """A new repair, unless this failure has had one."""
    mark = fingerprint(agent, failure)
    described = failure.model_dump(mode="json")
    repair = Repair(agent_id=agent.id, agent=agent.name, fingerprint=mark, failure=described)
    stored = add_unless_present(session, repair, col(Repair.fingerprint) == mark)
    return repair if stored is repair else None


def supersede(session: Session, agent_id: str, reason: str, but: str | None = None) -> None:
    """Drop the agent's open repairs and proposals. A rejection stands if its commit returns."""
    live = select(Repair).where(Repair.agent_id == agent_id, col(Repair.fingerprint).is_not(None))
    for repair in session.exec(live.with_for_update()).all():
        approval = (
            get(session, Approval, repair.approval_id, lock=True) if repair.approval_id else None
        )
        if repair.fingerprint == but or (approval and approval.status == ApprovalStatus.REJECTED):
            continue
        repair.fingerprint = None
        if approval is None or approval.status == ApprovalStatus.PENDING:
            repair.status = RepairStatus.SUPERSEDED
        if approval and approval.status == ApprovalStatus.PENDING:
            inbox.supersede(session, approval, reason)


def stage(session: Session, id: str, summary: str, patch: Patch, packs: dict[str, bytes]) -> Repair:
    repair = get(session, Repair, id, lock=True)
    if repair.status == RepairStatus.WORKING:
        subject = patch.model_dump(mode="json")
        approval = inbox.request(session, "patch", repair.agent_id, repair.agent, summary, subject)
        agents.keep_snapshots(session, approval.id, packs)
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
    repair.status, repair.note, repair.attempt = RepairStatus.WORKING, None, repair.attempt + 1
    return repair
