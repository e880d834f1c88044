"""Runs and repairs as spans, made from their rows.

Every id derives from a row's id. So any host can add to a trace, after any wait, with nothing
handed over but the ledger.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from grafthost.common.text import as_text
from grafthost.ledger.tables import Repair, RepairStatus, Run, RunStatus
from grafthost.ledger.tables.signals import TraceMark


def trace_id(owner: str) -> int:
    return int.from_bytes(hashlib.sha256(owner.encode()).digest()[:16])


def span_id(*names: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:8])


@dataclass
class Span:
    name: str
    id: int
    parent: int | None  # None for the first of Graft's in its trace
    start: datetime
    end: datetime
    kind: Literal["INTERNAL", "SERVER", "CLIENT"] = "INTERNAL"
    attributes: dict[str, Any] = field(default_factory=dict)  # None is left out
    error: str | None = None  # its kind
    # What people and models wrote, which is sent only if the operator asks.
    content: dict[str, Any] = field(default_factory=dict)
    explanation: str | None = None  # of the error, and content too, as it may quote them


def of_run(
    run: Run, began: datetime | None, stopped: datetime, mark: TraceMark | None
) -> list[Span]:
    """All that is new since `mark`. The first is the span that holds the run's calls."""
    top = span_id("call of", run.id) if run.parent_id else span_id(run.id)
    since = mark.stopped_at if mark else run.created_at
    has_failed = run.status in (RunStatus.FAILED, RunStatus.PARKED, RunStatus.ABORTED)
    error = (run.error_kind or "_OTHER") if has_failed else None
    pins = (run.release or {}).get("pins")
    started_here = run.started_at if run.started_at and run.started_at >= since else None
    # A host that died may have begun it before this one did.
    start = min(filter(None, (began, started_here, stopped)))
    invocation = Span(
        f"invoke_agent {run.agent}",
        span_id(run.id, run.attempt, run.epoch, str(run.status)),
        top,
        start,
        stopped,
        attributes={
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.agent,
            "gen_ai.conversation.id": run.event["thread"],
            "graft.team": run.team,
            "graft.run.id": run.id,
            "graft.run.status": str(run.status),
            "graft.run.attempt": run.attempt,
            "graft.run.commit": pins[0]["commit"] if pins else None,
            "graft.run.is_fallback": bool(run.fallback),
            "graft.run.is_suspect": bool(run.suspicion),
        },
        error=error,
        explanation=run.error,
        content={
            "gen_ai.input.messages": [_said("user", run.event["text"])],
            "gen_ai.output.messages": None
            if run.output is None
            else [_said("assistant", run.output) | {"finish_reason": "stop"}],
        },
    )
    spans = [invocation]
    if mark:
        spans.append(Span(mark.status, span_id(invocation.id, "wait"), top, since, start))
    elif not run.parent_id:
        spans.append(_of_event(run, stopped, error))
    if began and (not run.started_at or run.started_at >= began):
        load = span_id(invocation.id, "load"), invocation.id, began, run.started_at or stopped
        spans.append(Span("load", *load, error=None if run.started_at else error))
    return spans


def of_repair(repair: Repair, began: datetime, stopped: datetime) -> Span:
    return Span(
        f"repair {repair.agent}",
        span_id(repair.id, repair.attempt),
        None,
        began,
        stopped,
        attributes={
            "gen_ai.agent.name": repair.agent,
            "graft.team": repair.team,
            "graft.repair.id": repair.id,
            "graft.repair.status": str(repair.status),
            "graft.repair.failure": repair.failure["kind"],
            "graft.run.id": repair.failure.get("run_id"),
            "graft.approval.id": repair.approval_id,
        },
        error="gave_up" if repair.status == RepairStatus.GAVE_UP else None,
        explanation=repair.note,
    )


def _of_event(run: Run, stopped: datetime, error: str | None) -> Span:
    source = run.event["source"]
    return Span(
        f"{source} event for {run.agent}",
        span_id(run.id),
        None,
        run.created_at,
        stopped,
        "SERVER",
        {
            "graft.team": run.team,
            "graft.run.id": run.id,
            "graft.event.source": source,
            "graft.event.type": run.event["type"],
        },
        error,
    )


def _said(role: str, value: Any) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": as_text(value)}]}
