"""Marks a run that has read what looks like an injection. Its writes then need approval."""

from typing import TYPE_CHECKING, Any

from sqlmodel import Session, col, update

from grafthost.approvals.holds import Hold
from grafthost.common.folders import digest
from grafthost.common.scores import INJECTION
from grafthost.common.text import as_text, shortened
from grafthost.door.screening import at_leisure, is_long
from grafthost.errors import Refused
from grafthost.guards.base import Json
from grafthost.ledger import journal
from grafthost.ledger.tables import Call, Run

if TYPE_CHECKING:
    from grafthost.door.visit import Visit

KIND = "suspicion"
SHOWN_CHARACTERS = 100_000
_SOURCES = {
    "http": "an HTTP response",
    "mcp": "an MCP server's answer",
    "agent": "another agent's output",
}


async def read(visit: "Visit", source: str, value: Any) -> None:
    """Scan a JSON value from outside, before the agent gets it."""
    profile = visit.policy.guards.injection
    if profile == "strict" or (profile == "mark" and visit.suspicion is None):
        messages = [{"role": "tool", "content": value}]
        findings = await at_leisure(is_long(value), visit.models.guards.findings, messages)
        await judge(visit, source, messages, findings)


async def read_answer(visit: "Visit", call: Call) -> None:
    """A program may put what the door gives it in any role, or act on it with no model."""
    if call.kind == "memory":
        await inherit(visit, call)
    if source := _SOURCES.get(call.kind):
        await read(visit, source, call.response)


async def inherit(visit: "Visit", call: Call) -> None:
    """Take on the mark of the memory or the run that answered this call."""
    if reason := (call.route or {}).get("suspicion"):
        await mark(visit, reason, call.response)


async def judge(visit: "Visit", source: str, messages: list[Json], findings: list[Json]) -> None:
    """Act on the worst of what the scan found in these messages."""
    if findings and (worst := findings[0])["score"] >= INJECTION:
        source, signs = source.format(place=worst["message"]), ", ".join(worst["signs"])
        reason = f"{source} looks like a prompt injection ({signs})"
        await mark(visit, reason, messages[worst["message"]]["content"])


async def mark(visit: "Visit", reason: str, content: Any) -> None:
    """`content` is what a person reads, if the run halts."""
    if visit.agent is None:
        advice = "Graft cannot gate this caller's tools. Remove it, or see policy.guards.injection"
        raise Refused(f"{reason}, and {advice}")
    if visit.suspicion is None:  # stored at once, as a replay may not read the same text again
        visit.suspect(reason)
        await visit.ledger.write(_store, visit.owner, visit.epoch, reason)
    if visit.policy.guards.injection == "strict":
        await _halt_unless_cleared(visit, reason, content)


async def _halt_unless_cleared(visit: "Visit", reason: str, content: Any) -> None:
    """A person is asked once for each run."""
    if (decided := visit.replay.peek(digest(KIND))) is None:
        text = as_text(await visit.without_secrets(content))
        request = {"summary": summary_of(reason, text)}
        call = Call(
            owner=visit.owner, epoch=visit.epoch, kind=KIND, request=request, digest=digest(KIND)
        )
        subject = {"details": shortened(text, SHOWN_CHARACTERS)}
        visit.wait(Hold(KIND, request["summary"], subject, call))
    if decided.error:
        raise journal.error_of(decided)


def summary_of(reason: str, text: str) -> str:
    summary = f"Let the run go on, though {reason}. Later suspicious text will not halt it"
    if (left_out := len(text) - SHOWN_CHARACTERS) > 0:
        summary += f". {left_out:,} characters in the middle of this text are not shown"
    return summary


def _store(session: Session, id: str, epoch: int, reason: str) -> None:
    its_own = update(Run).where(col(Run.id) == id, col(Run.epoch) == epoch)
    session.connection().execute(its_own.values(suspicion=reason))
