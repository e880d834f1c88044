"""Makes memories of what an agent noted, of the runs that ended, and of reviewers' decisions."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from sqlmodel import Session, col, delete, select

from grafthost.common.folders import digest
from grafthost.common.text import as_text, start_of
from grafthost.ledger import memories, threads
from grafthost.ledger.database import Ledger, new_row
from grafthost.ledger.memories import EVERYONE, audience_of_run
from grafthost.ledger.tables import (
    Agent,
    Approval,
    ApprovalStatus,
    Memory,
    MemoryKind,
    Run,
    RunStatus,
)
from grafthost.ledger.threads import OpenThread
from grafthost.memory.words import words_of
from grafthost.settings.memory import MemoryPolicy

BATCH = 20  # other writes wait for it
LESSONS_SHOWN = 10
PART_CHARACTERS = 1_000
Redact = Callable[[str, str], str]  # given a text and its team


async def catch_up(ledger: Ledger, redact: Redact, agent_id: str | None = None) -> None:
    while pending := await ledger.read(memories.experiences, agent_id, BATCH):
        await ledger.jot(learn, [each.id for each in pending], redact)
        if len(pending) < BATCH:
            return  # what has come since can wait for the next time


async def lessons(ledger: Ledger, redact: Redact, agent_id: str) -> list[str]:
    """The newest, for a repairer or a planner."""
    await catch_up(ledger, redact, agent_id)
    return await ledger.read(memories.lessons, agent_id, LESSONS_SHOWN)


def note_ending(session: Session, run: Run, opened: OpenThread, policy: MemoryPolicy) -> None:
    """In the transaction that ends a run, so whatever can wait is left to `catch_up`."""
    if run.status == RunStatus.SUCCEEDED:
        threads.save(session, run, opened)
    if run.suspicion and opened.notes:
        memories.mark_notes(session, run.id, run.suspicion)
    if run.finished_at and policy.episodes:
        memories.learn_later(session, run.agent_id, run.id)


def note(session: Session, run: Run, text: str, key: str | None, shared: bool) -> Memory:
    """The same note twice is one note, so a run that is replayed adds nothing."""
    audience = EVERYONE if shared else audience_of_run(session, run)
    memory = Memory(
        agent_id=run.agent_id,
        identity=digest(audience, key, None if key else text),
        kind=MemoryKind.NOTE,
        audience=audience,
        source=run.id,
        suspicion=run.suspicion,
        **_saying(text),
    )
    memories.keep(session, memory)
    return memory


def learn(session: Session, ids: list[str], redact: Redact) -> None:
    ids = memories.claim(session, ids)
    session.exec(delete(Memory).where(col(Memory.run_id).in_(ids)))  # a run may end again
    runs = select(Run).join(Agent, col(Agent.id) == Run.agent_id).where(col(Run.id).in_(ids))
    for run in session.exec(runs.order_by(Run.id)).all():
        episode = new_row(
            Memory,
            agent_id=run.agent_id,
            identity=run.id,
            kind=MemoryKind.EPISODE,
            audience=audience_of_run(session, run),
            source=run.id,
            run_id=run.id,
            suspicion=run.suspicion,
            created_at=run.created_at,
            **_saying(redact(_episode(run, threads.decisions(session, run)), run.team)),
        )
        session.add(episode)
    for approval in session.exec(select(Approval).where(col(Approval.id).in_(ids))).all():
        if text := _lesson(approval):
            _keep_lesson(session, approval, redact(text, approval.team))


def keep_lessons(session: Session, run: Run, texts: list[str]) -> None:
    for text in texts:
        _keep_lesson(session, run, _part(text))


def _keep_lesson(session: Session, source: Run | Approval, text: str) -> None:
    lesson = Memory(
        agent_id=source.agent_id,
        identity=digest(text),  # a group of requests may be rejected with one comment
        kind=MemoryKind.LESSON,
        audience=EVERYONE,
        source=source.id,
        **_saying(text),
    )
    memories.keep(session, lesson)


def _episode(run: Run, decisions: list[str]) -> str:
    asked = _part(run.event["text"] or run.event["payload"] or "")
    result = f"Failed: {_part(run.error)}" if run.error else f"Answered: {_part(run.output)}"
    return "\n".join([f"Asked: {asked}", *(f"A person {each}" for each in decisions), result])


def _lesson(approval: Approval) -> str | None:
    """Every thread may read it, so it holds the host's words and the reviewer's, and no event's."""
    said = f" They said: {_part(approval.comment)}" if approval.comment else ""
    if approval.kind == "patch":
        lines = approval.subject["diff"].split("\n")
        files = ", ".join(line[6:] for line in lines if line.startswith("+++ b/"))
        # A goal's title may come from a stranger's issue.
        what = (
            "a goal's result"
            if approval.subject.get("goal")
            else f"the repair {approval.summary!r}"
        )
        return (
            f"A reviewer {approval.status} {what}, which changed {_part(files or 'no text')}.{said}"
        )
    if approval.status != ApprovalStatus.REJECTED or not said:
        return None
    # A request went to a host that an operator had granted, so its name is no sender's choice.
    host = urlsplit((approval.subject.get("request") or {}).get("url", "")).hostname
    what = f"a write to {host}" if host else f"a request ({approval.kind})"
    return f"A reviewer rejected {what}.{said}"


def _part(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= PART_CHARACTERS else f"{start_of(text, PART_CHARACTERS)}…"


def _saying(text: str) -> dict[str, Any]:
    return {"text": text, "words": " ".join(words_of(text))}
