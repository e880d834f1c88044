"""What an agent remembers of each conversation."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.common.text import start_of
from grafthost.ledger.tables import Agent, Approval, Run, Thread, now

MAX_DECISIONS = 50
DECISION_CHARACTERS = 300


class Change(NamedTuple):
    before: Any
    after: Any


@dataclass
class OpenThread:
    """A thread as one run has it. Its change is stored only if the run succeeds."""

    loaded: Any = None
    change: Change | None = None
    decisions: list[str] = field(default_factory=list)
    is_trimmed: bool = False
    notes: int = 0  # that the run has asked to remember


def load(session: Session, agent_id: str, name: str | None) -> dict[str, Any] | None:
    thread = session.get(Thread, (agent_id, digest(name)))
    kept = ("state", "decisions", "is_trimmed", "suspicion")
    return {each: getattr(thread, each) for each in kept} if thread else None


def save(session: Session, run: Run, opened: OpenThread) -> None:
    if opened.change is None:
        return
    key = run.agent_id, digest(run.event["thread"])
    thread = session.get(Thread, key, with_for_update=True)
    if not (thread or session.get(Agent, run.agent_id)):
        return  # it was removed during the run
    thread = thread or Thread(agent_id=key[0], digest=key[1])
    thread.state, thread.updated_at = merge(opened.change, thread.state), now()
    thread.is_trimmed |= opened.is_trimmed
    thread.suspicion = thread.suspicion or run.suspicion
    thread.decisions = [*thread.decisions, *decisions(session, run)][-MAX_DECISIONS:]
    session.add(thread)


def decisions(session: Session, run: Run) -> list[str]:
    """What people decided for a run, a line for each."""
    if run.attempt == 1:
        return []  # it never waited
    decided = select(Approval).where(
        Approval.run_id == run.id, col(Approval.decided_at).is_not(None)
    )
    return [
        f"{each.status}: {_line(each.summary)}"
        + (f" (they said: {_line(each.comment)})" if each.comment else "")
        for each in session.exec(decided.order_by(Approval.id))
    ]


def merge(change: Change, current: Any) -> Any:
    """Apply a change to a thread that may have gone on while its run waited for a person."""
    before, after = change
    if current == before:
        return after
    if after == before:
        return current
    if isinstance(after, list) and isinstance(current, list):
        return current + after[_kept(before if isinstance(before, list) else [], after) :]
    if isinstance(after, dict) and isinstance(current, dict):
        before = before if isinstance(before, dict) else {}
        return current | {
            key: merge(Change(before.get(key), value), current.get(key))
            for key, value in after.items()
        }
    return after


def _kept(before: list[Any], after: list[Any]) -> int:
    """How much of `after` is left of `before`, from which any old items may have been dropped."""
    rest = iter(before)
    return next((index for index, item in enumerate(after) if item not in rest), len(after))


def _line(text: str) -> str:
    return start_of(" ".join(text.split()), DECISION_CHARACTERS)
