"""Each agent's episodes, lessons and notes."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, delete, select, update

from grafthost.common.folders import digest
from grafthost.errors import NotFound
from grafthost.ledger import audit
from grafthost.ledger.tables import Agent, Experience, Memory, MemoryKind, Run, Thread

EVERYONE = "everyone"  # the audience of all an agent's runs
_EXPERIENCE = sa.text(  # as text, because both databases spell it alike
    "INSERT INTO experiences (id, agent_id) VALUES (:id, :agent_id) ON CONFLICT DO NOTHING"
)


def audience_of(thread: str, caller_id: str | None = None) -> str:
    """One of the agent's own threads, or of the agent whose run led to a call of it."""
    return digest(caller_id, thread) if caller_id else digest(thread)


def audience_of_run(session: Session, run: Run) -> str:
    """Events without a thread may each be from a different stranger, so each is its own."""
    first = session.get(Run, run.root_id) if run.root_id else run
    if first is None or not first.event["thread"]:
        return run.root_id or run.id
    return audience_of(first.event["thread"], run.root_id and first.agent_id)


def learn_later(session: Session, agent_id: str, id: str) -> None:
    """All that a run's end, or a decision, has to wait for."""
    session.connection().execute(_EXPERIENCE, {"id": id, "agent_id": agent_id})


def keep(session: Session, memory: Memory) -> None:
    # The agent's row is locked, so that two hosts take turns and its removal waits.
    agent = select(Agent.id).where(Agent.id == memory.agent_id).with_for_update(key_share=True)
    if session.exec(agent).first():
        same = col(Memory.agent_id) == memory.agent_id, col(Memory.identity) == memory.identity
        session.exec(delete(Memory).where(*same))
        session.add(memory)


def mark_notes(session: Session, run_id: str, suspicion: str) -> None:
    """A run may come under suspicion for something that it had already noted."""
    session.exec(update(Memory).where(col(Memory.source) == run_id).values(suspicion=suspicion))


def lessons(session: Session, agent_id: str, limit: int) -> list[str]:
    query = select(Memory.text).filter_by(agent_id=agent_id, kind=MemoryKind.LESSON)
    return list(session.exec(query.order_by(col(Memory.id).desc()).limit(limit)))


def forget(session: Session, agent: Agent, id: str | None, thread: str | None) -> int:
    """One memory, or a thread with all that came of it, or with neither of them, everything."""
    memories = delete(Memory).where(col(Memory.agent_id) == agent.id)
    threads = delete(Thread).where(col(Thread.agent_id) == agent.id)
    if id:
        count = session.exec(memories.where(col(Memory.id) == id)).rowcount
    elif thread:
        count = session.exec(memories.where(col(Memory.audience) == audience_of(thread))).rowcount
        of_helpers = col(Memory.audience) == audience_of(thread, agent.id)
        count += session.exec(delete(Memory).where(of_helpers)).rowcount
        count += session.exec(threads.where(col(Thread.digest) == digest(thread))).rowcount
    else:
        count = session.exec(memories).rowcount + session.exec(threads).rowcount
    if not count and (id or thread):
        raise NotFound(f"{agent.name} has no {'memory' if id else 'thread'} {id or thread!r}")
    what = id or ("a thread" if thread else "everything")  # a thread's name may be a person's
    audit.record(session, "memory.forget", agent.name, team=agent.team, what=what, count=count)
    return count


def prune(session: Session, agent_id: str, before: datetime, limit: int) -> None:
    own = col(Memory.agent_id) == agent_id
    is_episode = col(Memory.kind) == MemoryKind.EPISODE
    session.exec(delete(Memory).where(own, is_episode, col(Memory.created_at) < before))
    session.exec(
        delete(Thread).where(col(Thread.agent_id) == agent_id, col(Thread.updated_at) < before)
    )
    for kind in MemoryKind:
        alike = own, col(Memory.kind) == kind
        newest_first = select(Memory.id).where(*alike).order_by(col(Memory.id).desc())
        if too_old := session.exec(newest_first.offset(limit).limit(1)).first():
            session.exec(delete(Memory).where(*alike, col(Memory.id) <= too_old))


def experiences(session: Session, agent_id: str | None, limit: int) -> list[Experience]:
    query = select(Experience).order_by(Experience.id).limit(limit)
    return list(session.exec(query.filter_by(agent_id=agent_id) if agent_id else query))


def claim(session: Session, ids: list[str]) -> list[str]:
    """Those that no other host has taken first."""
    taken = delete(Experience).where(col(Experience.id).in_(ids)).returning(col(Experience.id))
    return list(session.connection().scalars(taken))
