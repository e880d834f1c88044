"""What a run or a repair asked at the door, and what that used."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, Self

from pydantic import BaseModel
from sqlalchemy import Insert, bindparam
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Session, col, select

from grafthost.errors import GraftError
from grafthost.ledger.tables import Call, Effect, Run

Certainty = Literal["reported", "estimated", "unknown"]
_MOST_TO_LEAST: list[Certainty] = ["reported", "estimated", "unknown"]
GATEWAY = "gateway:"  # with a team's name, the owner of its outside callers' calls
_USAGES = select(Call.usage, Call.effect).where(Call.owner == bindparam("owner"))
_EPOCH = select(Run.epoch).where(Run.id == bindparam("owner"))
_MAY_PASS = (408, 429, 500, 502, 503, 504)


class Usage(BaseModel):
    """Unknown is not zero: a figure that nobody knows is None, and so is any sum with it."""

    calls: int = 1
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    tokens_source: Certainty = "unknown"
    cost_source: Certainty = "unknown"

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> Self:
        parts = list(parts)
        figures = {}
        for name in ("calls", "input_tokens", "output_tokens", "cost_usd"):
            values = [getattr(part, name) for part in parts]
            figures[name] = None if None in values else sum(values)
        for name in ("tokens_source", "cost_source"):
            sources = (getattr(part, name) for part in parts)
            figures[name] = max(sources, key=_MOST_TO_LEAST.index, default="reported")
        return cls.model_validate(figures)


def total_usage(session: Session, owner: str) -> Usage:
    """With that of the runs that it called, as far as they have got."""
    recorded = session.connection().execute(_USAGES, {"owner": owner}).all()
    own = [usage for usage, effect in recorded if usage and effect != Effect.DELEGATED]
    parts = list(map(Usage.model_validate, own))
    if any(effect == Effect.DELEGATED for _, effect in recorded):
        called = session.exec(select(Run.id).where(Run.parent_id == owner)).all()
        parts += [total_usage(session, id) for id in called]
    return Usage.total(parts)


def calls(session: Session, owner: str) -> list[Call]:
    return list(session.exec(select(Call).where(Call.owner == owner).order_by(col(Call.id))))


def save(session: Session, call: Call) -> None:
    session.merge(call)


def record(session: Session, call: Call) -> None:
    """Save a visit's call. What a replaced start has to say must not mislead the next replay."""
    epoch = session.connection().scalar(_EPOCH, {"owner": call.owner})
    if epoch is None or epoch == call.epoch:
        return _put(session, call)
    if session.get(Call, call.id, with_for_update=True) is None:
        session.merge(call).digest = ""  # it was still paid for
    elif call.effect == Effect.COMMITTED:
        save(session, call)
    return None


def _put(session: Session, call: Call) -> None:
    """Like `save`, in a third of the time, for a session that does not hold the call."""
    connection = session.connection()
    row = {name: getattr(call, name) for name in Call.model_fields}
    connection.execute(_upsert(connection.dialect.name), row)


@cache
def _upsert(dialect: str) -> Insert:
    new = sqlite.insert(Call) if dialect == "sqlite" else postgresql.insert(Call)
    return new.on_conflict_do_update(index_elements=["id"], set_=dict(new.excluded))


def copies(calls: Iterable[Call], owner: str) -> Iterator[Call]:
    """The calls that have an answer, for another run that neither pays for them nor sends them."""
    kept = {"kind", "digest", "request", "response", "route", "guards"}
    for call in calls:
        if call.response is not None or call.error_kind or call.kind == "memory":
            fields = call.model_dump(include={*kept, "error", "error_kind", "error_status"})
            yield Call(**fields, owner=owner, epoch=0)


def note_error(call: Call, error: GraftError) -> None:
    call.error, call.error_kind, call.error_status = str(error), error.kind, error.status


def error_of(call: Call) -> GraftError:
    error = GraftError(call.error)
    error.kind, error.status = call.error_kind or error.kind, call.error_status or error.status
    return error


def receipt(call: Call) -> str:
    return f"{(call.route or {}).get('summary')} ({call.effect})"


def sent(session: Session, owner: str) -> list[Call]:
    """What a run has written outside, or may have, itself or through another agent."""
    effects = select(Call).where(Call.owner == owner, col(Call.effect).is_not(None))
    return [
        call
        for call in session.exec(effects.order_by(col(Call.id))).all()
        if call.effect in (Effect.PREPARED, Effect.COMMITTED)
        or (
            call.effect == Effect.DELEGATED and call.route and _may_send(session, call.route["run"])
        )
    ]


def _may_send(session: Session, run_id: str) -> bool:
    run = session.get(Run, run_id)
    return bool(run and run.finished_at is None) or bool(sent(session, run_id))


def receipts(session: Session, owner: str) -> list[str]:
    return list(map(receipt, sent(session, owner)))


def any_of(kind: str) -> str:
    """The digest of a call that answers the next write of its kind to match no other."""
    return f"any {kind}"


def may_pass(kind: str | None, status: int | None) -> bool:
    """Is it a failure that another try could be spared?"""
    return kind in ("network", "mcp") or (kind == "provider" and status in _MAY_PASS)


def forget_outages(session: Session, owner: str) -> None:
    for call in calls(session, owner):
        if may_pass(call.error_kind, call.error_status) and not call.effect:
            call.digest = ""


def forget_reads(session: Session, owner: str) -> None:
    """Time has passed, so let a replay look again. It keeps effects, and what was paid for."""
    for call in calls(session, owner):
        is_news = call.kind in ("http", "mcp", "memory") or call.error
        if is_news and not call.effect:
            call.digest = ""
