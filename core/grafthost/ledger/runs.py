"""A run's life: queued, running, and then parked or ended."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, or_, select, update

from grafthost.errors import Conflict, Refused
from grafthost.ledger import journal, turns
from grafthost.ledger.backlog import Backlog
from grafthost.ledger.database import get, insert_unless_present
from grafthost.ledger.tables import (
    Agent,
    Approval,
    ApprovalStatus,
    Call,
    Effect,
    Run,
    RunStatus,
    now,
)
from grafthost.ledger.tables.agents import SpentKey

ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING)
DEFECT = "defect"  # the `error_kind` of a run that died of a fault in its code
THREAD_NAME_CHARACTERS = 100  # PostgreSQL cannot index text of any length
HELD = (RunStatus.WAITING, RunStatus.UNCERTAIN)
UNENDED = (*ACTIVE, *HELD, RunStatus.PARKED)
# Built once, as building a statement costs more than running it.
_WITH_AGENT = (
    select(Run, Agent)
    .outerjoin(Agent, col(Agent.id) == Run.agent_id)
    .where(Run.id == bindparam("id"))
)
_CHILDREN = select(Run.id, Run.status).where(Run.parent_id == bindparam("id"))
BY_KEY = select(Run).where(Run.dedupe_key == bindparam("key"))
_SPENT = select(SpentKey.run_id).where(SpentKey.key == bindparam("key"))
_ADVANCE = update(Run).where(
    col(Run.id) == bindparam("its_id"),
    col(Run.attempt) == bindparam("its_attempt"),
    col(Run.epoch) == bindparam("its_epoch"),
    or_(*(Run.status == status for status in ACTIVE)),
)
Note = Callable[[Session, Run], None]  # stores more, in the transaction that stores a run


class Standing(NamedTuple):
    id: str
    status: str
    epoch: int
    emitted: int  # characters


def accept(session: Session, run: Run, backlog: Backlog) -> Run:
    """Store the run, or return the one that the same delivery made before."""
    turns.line_up(session, run)
    key, connection = {"key": run.dedupe_key}, session.connection()
    values = {name: vars(run)[name] for name in Run.model_fields}
    if not connection.scalar(_insertion(connection.dialect.name), values):
        return session.exec(BY_KEY, params=key).one()
    # After the insert, which waits for a host that is pruning the earlier run.
    if run.dedupe_key and (spent := connection.scalar(_SPENT, key)):
        raise Conflict(f"this was already handled, in {spent}, which retention has deleted")
    if not run.parent_id:
        backlog.admit(session, run)
    return run


@cache
def _insertion(dialect: str) -> Any:
    return insert_unless_present(dialect, Run).returning(Run.id)


def descent_from(parent: Run) -> dict[str, Any]:
    root_id = parent.root_id or parent.id
    return {"parent_id": parent.id, "root_id": root_id, "suspicion": parent.suspicion}


def refuse_a_step(run: Run) -> None:
    if run.step:
        raise Conflict(f"{run.id} is only a step of {run.root_id}, so name that")


def with_agent(session: Session, id: str) -> tuple[Run, Agent | None]:
    return session.exec(_WITH_AGENT, params={"id": id}).one()


def begin(session: Session, /, run: Run, **pinned: Any) -> bool:
    """Pin the run and raise its epoch, unless it was aborted or started elsewhere."""
    started = {"status": RunStatus.RUNNING, "started_at": run.started_at or now()}
    return amend(session, run, epoch=run.epoch + 1, **started, **pinned)


def prepare(session: Session, run: Run, call: Call, effect: Effect = Effect.PREPARED) -> None:
    """Journal a write that is about to be sent. This fences out a host that has been replaced."""
    if not amend(session, run, status=RunStatus.RUNNING):
        raise Refused("the run has ended")
    call.effect = effect
    journal.save(session, call)


def set_back(session: Session, run: Run, why: str) -> bool:
    """Have it start again, and ask again for what an outage kept from it."""
    again = {"retries": run.retries + 1, "notes": [*run.notes, f"it was tried again after: {why}"]}
    if has_moved := amend(session, run, status=RunStatus.QUEUED, **again):
        journal.forget_outages(session, run.id)
    return has_moved


def finish(session: Session, /, run: Run, status: RunStatus, **result: Any) -> bool:
    ended_at = None if status in UNENDED else now()
    usage = journal.total_usage(session, run.id).model_dump()
    return amend(session, run, status=status, usage=usage, finished_at=ended_at, **result)


def abort(session: Session, id: str, reason: str, emitted: str = "") -> Run:
    run = get(session, Run, id, lock=True)
    if run.status not in UNENDED:
        raise Conflict(f"{id} has already ended: it is {run.status}")
    run.status, run.finished_at = RunStatus.ABORTED, now()
    run.error, run.error_kind, run.emitted = reason, "aborted", emitted or run.emitted
    run.usage = journal.total_usage(session, id).model_dump()
    return run


def parked(session: Session, agent_id: str, *, lock: bool = True) -> list[Run]:
    query = select(Run).filter_by(status=RunStatus.PARKED, agent_id=agent_id).order_by(col(Run.id))
    return list(session.exec(query.with_for_update() if lock else query))


def unpark(session: Session, agent_id: str, pins: list[dict[str, Any]]) -> list[Run]:
    """Queue the parked runs that these commits, which load, may serve. Oldest first."""
    return [
        requeue(session, run)
        for run in parked(session, agent_id)
        if _may_go_again(session, run, pins)
    ]


def requeue(session: Session, run: Run) -> Run:
    if run.error_kind == DEFECT:
        run.release, run.notes = None, []
        journal.forget_reads(session, run.id)
    turns.line_up(session, run)
    run.status, run.attempt = RunStatus.QUEUED, run.attempt + 1
    run.error = run.error_kind = None
    return run


def _may_go_again(session: Session, run: Run, pins: list[dict[str, Any]]) -> bool:
    """One that met a defect needs other commits. If it had begun to write, it needs a person."""
    if run.error_kind != DEFECT or run.release is None:
        return True
    return run.release["pins"] != pins and not journal.receipts(session, run.id)


def for_replay(
    session: Session, agent: Agent, failed_id: str | None, limit: int
) -> tuple[Run | None, list[Run]]:
    """The run that met a failure, or else the newest that is parked, and some that succeeded."""
    own = (
        select(Run)
        .where(Run.agent == agent.name, Run.agent_id == agent.id, col(Run.step).is_(None))
        .order_by(col(Run.id).desc())
    )
    failed = (
        session.get(Run, failed_id)
        if failed_id
        else session.exec(
            own.where(Run.status == RunStatus.PARKED, Run.error_kind != DEFECT)
        ).first()
    )
    succeeded = session.exec(
        own.where(Run.status == RunStatus.SUCCEEDED, Run.id != failed_id).limit(limit)
    )
    return failed, list(succeeded)


def unended(session: Session, agent_id: str) -> list[str]:
    query = select(Run.id).where(col(Run.status).in_(UNENDED), Run.agent_id == agent_id)
    return list(session.exec(query))


def unended_children(session: Session, id: str) -> list[str]:
    children = session.connection().execute(_CHILDREN, {"id": id})
    return [child for child, status in children if status in UNENDED]


def among(session: Session, ids: list[str]) -> list[Standing]:
    columns = Run.id, Run.status, Run.epoch, func.length(Run.emitted)
    return [Standing(*row) for row in session.exec(select(*columns).where(col(Run.id).in_(ids)))]


def share_emitted(session: Session, texts: list[tuple[Run, str]]) -> None:
    for run, text in texts:
        session.connection().execute(_ADVANCE, _as_it_is(run) | {"emitted": text})


def agents_in_trouble(session: Session) -> list[Agent]:
    patched = select(Approval.agent_id).where(
        Approval.status == ApprovalStatus.PENDING, Approval.kind == "patch"
    )
    parked = select(Run.agent_id).where(Run.status == RunStatus.PARKED)
    return list(
        session.exec(
            select(Agent).where(
                Agent.registered,
                or_(
                    col(Agent.id).in_(parked),
                    col(Agent.problem).is_not(None),
                    col(Agent.id).in_(patched),
                ),
            )
        )
    )


def amend(session: Session, /, run: Run, **values: Any) -> bool:
    """Change the row, and `run` with it, if nobody else has moved it on."""
    if not session.connection().execute(_ADVANCE, _as_it_is(run) | values).rowcount:
        return False
    vars(run).update(values)  # past the ORM, which has nothing left to store
    return True


def _as_it_is(run: Run) -> dict[str, Any]:
    return {"its_id": run.id, "its_attempt": run.attempt, "its_epoch": run.epoch}
