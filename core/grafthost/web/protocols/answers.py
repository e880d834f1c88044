"""What a run has to say to someone who talks to it, whether it has ended or is waiting."""

from typing import NamedTuple

from fastapi import Request
from sqlmodel import Session, or_, select

from grafthost.approvals import holds
from grafthost.chat.answer_text import answer_text
from grafthost.errors import Unavailable
from grafthost.ledger.runs import HELD
from grafthost.ledger.tables import Approval, Run, RunStatus
from grafthost.triggers.payloads import paragraphs
from grafthost.web.access import host_of

QUESTION = "question"
# These are in the agent's own words. The others may quote what only reviewers may read.
_TOLD_IN_FULL = (QUESTION, "approval")


class Wait(NamedTuple):
    words: str
    approvals: list[Approval]


def answer(run: Run) -> str:
    return answer_text(run.output, run.emitted)


def transcript(run: Run) -> str:
    """All that the run has emitted, and then its answer unless that was the last of it."""
    if run.emitted.rstrip().endswith(said := answer(run).rstrip()) or not said:
        return run.emitted
    return paragraphs(run.emitted, answer(run))


def failure(run: Run) -> Unavailable:
    return Unavailable(run.error_kind or "agent", f"{run.id} {run.status}: {run.error}")


async def wait_of(request: Request, run: Run) -> Wait:
    """For a run that has stopped and not ended."""
    if run.status == RunStatus.PARKED:
        return Wait(f"{run.agent} is broken. The run {run.id} goes on once that is fixed.", [])
    pending = await host_of(request).ledger.read(_pending, run) if run.status in HELD else []
    return Wait(" ".join(map(plea, pending)) or f"The run {run.id} is about to go on.", pending)


def mark(approval: Approval) -> str:
    """Names a request as it was shown. A client gives it back with its decision."""
    return f"{approval.id}/{approval.digest}"


def plea(approval: Approval) -> str:
    what = approval.summary if approval.kind in _TOLD_IN_FULL else f"a request ({approval.kind})"
    return f"Waiting for a reviewer: {what} (graft review {approval.id})."


def _pending(session: Session, run: Run) -> list[Approval]:
    """It may be waiting for an agent that it called."""
    family = select(Run.id).where(or_(Run.id == run.id, Run.root_id == run.id))
    return holds.awaited_by(session, family)
