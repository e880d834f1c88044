"""What an agent remembers of each conversation."""

from typing import Any, NamedTuple

from sqlmodel import Session

from grafthost.folders import digest
from grafthost.ledger.tables import Thread


class Change(NamedTuple):
    before: Any
    after: Any


def load(session: Session, agent_id: str, name: str | None) -> Any:
    thread = session.get(Thread, (agent_id, digest(name)))
    return thread.state if thread else None


def save(session: Session, agent_id: str, name: str, change: Change) -> None:
    thread = session.get(Thread, (agent_id, digest(name)), with_for_update=True)
    thread = thread or Thread(agent_id=agent_id, digest=digest(name))
    thread.state = merge(change, thread.state)
    session.add(thread)


def merge(change: Change, current: Any) -> Any:
    """Apply a change to a thread that may have gone on while its run waited for a person."""
    before, after = change
    if current == before:
        return after
    if after == before:
        return current
    if isinstance(after, list) and isinstance(current, list):
        return current + after[_overlap(before if isinstance(before, list) else [], after) :]
    if isinstance(after, dict) and isinstance(current, dict):
        before = before if isinstance(before, dict) else {}
        return current | {
            key: merge(Change(before.get(key), value), current.get(key))
            for key, value in after.items()
        }
    return after


def _overlap(before: list[Any], after: list[Any]) -> int:
    """How much of `after` is the end of `before`, whose oldest items may have been dropped."""
    sizes = range(min(len(before), len(after)), 0, -1)
    return next((size for size in sizes if after[:size] == before[-size:]), 0)
