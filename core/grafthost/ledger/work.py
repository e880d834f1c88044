"""What the ledger's rows say is still to be done."""

from typing import NamedTuple, Self

from sqlmodel import Session, col, select

from grafthost.ledger.runs import ACTIVE
from grafthost.ledger.tables import Agent, Approval, Delivery, Repair, RepairStatus, Run


class Work(NamedTuple):
    kind: str
    id: str
    attempt: int
    lane: str | None = None  # the agent whose share of the slots it needs
    is_in_line: bool = False  # so it is started later, when its turn comes

    @classmethod
    def of(cls, row: Run | Repair | Approval) -> Self:
        if isinstance(row, Run):
            return cls(
                "run", row.id, row.attempt, _lane(row.agent_id, row.parent_id), row.place > 0
            )
        return cls("repair" if isinstance(row, Repair) else "deliver", row.id, row.attempt)

    @property
    def workflow_id(self) -> str:
        return f"{self.kind}/{self.id}/{self.attempt}"


def due(session: Session, agent_id: str | None = None) -> list[Work]:
    """Oldest first."""
    deliveries = select(Approval.id, Approval.attempt).where(Approval.delivery == Delivery.DUE)
    repairs = select(Repair.id, Repair.attempt).where(Repair.status == RepairStatus.WORKING)
    runs = select(Run.id, Run.attempt, Run.agent_id, Run.parent_id).where(
        col(Run.status).in_(ACTIVE),
        Run.place == 0,
        col(Run.agent_id).not_in(select(Agent.id).where(Agent.is_paused)),
    )
    if agent_id:
        deliveries = deliveries.where(Approval.agent_id == agent_id)
        repairs = repairs.where(Repair.agent_id == agent_id)
        runs = runs.where(Run.agent_id == agent_id)
    return [
        *(Work("deliver", *row) for row in sorted(session.exec(deliveries))),
        *(Work("repair", *row) for row in sorted(session.exec(repairs))),
        *(
            Work("run", id, attempt, _lane(agent_id, parent_id))
            for id, attempt, agent_id, parent_id in sorted(session.exec(runs).all(), key=tuple)
        ),
    ]


def _lane(agent_id: str, parent_id: str | None) -> str | None:
    """A called agent runs in its caller's slot: in the queue it could wait for that very slot."""
    return None if parent_id else agent_id
