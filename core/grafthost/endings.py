"""How one start of a run ended, and all that the ledger does about it in the same transaction."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sqlmodel import Session

from grafthost.approvals import holds
from grafthost.approvals.holds import Hold
from grafthost.door.run_visit import RunVisit
from grafthost.errors import Unavailable
from grafthost.ledger import runs, threads
from grafthost.ledger.tables import Run, RunStatus
from grafthost.repos.failures import Broken
from grafthost.runtime.forks import Outcome


class Ripples(NamedTuple):
    aborted: list[Run]
    woken: list[Run]


@dataclass(frozen=True)
class Ending:
    status: RunStatus
    result: dict[str, Any]
    hold: Hold | None = None
    thread_change: threads.Change | None = None

    @classmethod
    def of(cls, outcome: Outcome, visit: RunVisit) -> Self:
        result = {"log": outcome.log, "refusals": visit.refusals}
        if visit.hold:
            return cls(visit.hold.status, result, visit.hold)
        if fault := outcome.error:
            cause = {
                "error": fault.message,
                "error_kind": fault.kind,
                "log": outcome.log + fault.traceback,
            }
            return cls(RunStatus.FAILED, result | cause)
        return cls(
            RunStatus.SUCCEEDED, result | {"output": outcome.output}, None, visit.thread_change
        )

    @classmethod
    def unloadable(cls, error: Broken | Unavailable, *, may_park: bool) -> Self:
        traceback = error.failure.traceback if isinstance(error, Broken) else ""
        status = RunStatus.PARKED if may_park else RunStatus.FAILED
        return cls(status, {"error": str(error), "error_kind": error.kind, "log": traceback})

    @classmethod
    def host_fault(cls, why: str) -> Self:
        return cls(RunStatus.FAILED, {"error": why, "error_kind": "host"})

    def record(self, session: Session, run: Run, emitted: str) -> Ripples | None:
        """None if the run was aborted or taken over meanwhile, when nothing is recorded."""
        if not runs.finish(session, run, self.status, emitted=emitted, **self.result):
            return None
        if self.hold:
            holds.place(session, run, self.hold)
            return Ripples([], holds.wake(session, run.id))  # the agent that it called may be done
        if self.status in runs.UNENDED:
            return Ripples([], [])
        if self.thread_change:
            threads.save(session, run.agent_id, run.event["thread"], self.thread_change)
        return Ripples(_abort_children(session, run), holds.wake(session, run.parent_id))


def abort(session: Session, id: str, reason: str, emitted: str = "") -> Ripples:
    run = runs.abort(session, id, reason, emitted)
    holds.withdraw(session, id, reason)
    return Ripples([run, *_abort_children(session, run)], holds.wake(session, run.parent_id))


def _abort_children(session: Session, run: Run) -> list[Run]:
    children = runs.unended_children(session, run.id)
    return [
        each
        for id in children
        for each in abort(session, id, "the run that called it has ended").aborted
    ]
