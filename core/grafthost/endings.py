"""How one start of a run ended, and all that the ledger does about it in the same transaction."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sqlmodel import Session, select

from grafthost.approvals import holds
from grafthost.approvals.holds import Hold
from grafthost.door.run_visit import Defect, RunVisit
from grafthost.errors import Unavailable
from grafthost.ledger import journal, replies, runs, turns
from grafthost.ledger.database import get
from grafthost.ledger.durable import Work
from grafthost.ledger.tables import Agent, Effect, Run, RunStatus
from grafthost.ledger.threads import OpenThread
from grafthost.memory import learning
from grafthost.repair import records
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Release
from grafthost.runtime.forks import Outcome
from grafthost.settings.memory import MemoryPolicy
from grafthost.signals import causes


class Ripples(NamedTuple):
    aborted: list[Run]
    due: list[Work]


@dataclass(frozen=True)
class Ending:
    status: RunStatus
    result: dict[str, Any]
    hold: Hold | None = None
    defect: Defect | None = None
    may_pass: bool = False  # its cause may be gone at another try
    memory: tuple[OpenThread, MemoryPolicy] | None = None

    @classmethod
    def of(cls, outcome: Outcome, visit: RunVisit, *, is_live: bool) -> "Ending":
        defect = visit.defect
        result: dict[str, Any] = {
            "log": outcome.log,
            "notes": visit.run.notes,
            "refusals": visit.refusals,
            "suspicion": visit.suspicion,
        }
        if defect and not defect.is_fatal:
            result["notes"] = [*visit.run.notes, f"a tool failed: {defect.summary}"]

        def ending(status: RunStatus, may_pass: bool = False) -> "Ending":
            said = {name: visit.redact(value) for name, value in result.items()}
            memory = visit.memory, visit.policy.memory
            return cls(status, said, visit.hold, defect, may_pass, memory)

        if visit.hold:
            return ending(visit.hold.status)
        if (fault := outcome.error) is None:
            result["output"] = outcome.output
            return ending(RunStatus.SUCCEEDED)
        result |= {
            "error": fault.message,
            "error_kind": fault.kind,
            "log": outcome.log + fault.traceback,
        }
        if defect and defect.is_fatal:
            result |= {"error": defect.summary, "error_kind": runs.DEFECT}
        if is_live and result["error_kind"] == runs.DEFECT:
            return ending(RunStatus.PARKED)
        met_outage = visit.trouble is not None and journal.may_pass(
            fault.kind, visit.trouble.status
        )
        return ending(RunStatus.FAILED, is_live and (met_outage or fault.kind == "crash"))

    @classmethod
    def unloadable(cls, error: Broken | Unavailable, stages: list[Any], *, is_live: bool) -> Self:
        traceback = error.failure.traceback if isinstance(error, Broken) else ""
        status = RunStatus.PARKED if is_live else RunStatus.FAILED
        why = {"error": str(error), "error_kind": error.kind, "log": traceback}
        return cls(status, {**why, "stages": stages})

    @classmethod
    def host_fault(cls, why: str) -> Self:
        return cls(RunStatus.FAILED, {"error": why, "error_kind": "host"})

    def record(self, session: Session, run: Run, emitted: str) -> Ripples | None:
        """None if the run was aborted or taken over meanwhile, when nothing is recorded."""
        is_clean = run.epoch == 1 and self.result.get("error_kind") != "host"
        if not (self.hold or is_clean) and (hold := _open_doubt(session, run)):
            return Ending(hold.status, {}, hold).record(session, run, emitted)
        _lock_caller(session, run)
        if not runs.finish(session, run, self.status, emitted=emitted, **self.result):
            return None
        causes.note_ending(session, run)
        replies.note_stop(session, run)
        if self.memory and not (run.forked_from or run.step):
            learning.note_ending(session, run, *self.memory)
        due = _next_in_line(session, run)
        if self.defect:
            due += _open_repair(session, run, self.defect)
        if self.hold:
            holds.place(session, run, self.hold)
            return Ripples([], due + _wake(session, run.id))  # the agent that it called may be done
        if self.status in runs.UNENDED:
            return Ripples([], due)
        return _release_family(session, run, Ripples([], due))


def abort(session: Session, id: str, reason: str, emitted: str = "") -> Ripples:
    run = get(session, Run, id)
    if run.place:  # in the order of the run that is ahead of it
        turns.hold_line(session, run)
    _lock_caller(session, run)
    session.expire(run)
    run = runs.abort(session, id, reason, emitted)
    holds.withdraw(session, id, reason)
    replies.note_stop(session, run)
    return _release_family(session, run, Ripples([run], _next_in_line(session, run)))


def _lock_caller(session: Session, run: Run) -> None:
    """Locks are taken from caller to called, so that two hosts never wait for each other."""
    if run.parent_id:
        session.exec(select(Run.id).where(Run.id == run.parent_id).with_for_update())


def _open_doubt(session: Session, run: Run) -> Hold | None:
    """A write that may have been sent, though the replay never asked for it again."""
    for call in journal.sent(session, run.id):
        if call.effect == Effect.PREPARED:
            return Hold.in_doubt(call)
    return None


def _release_family(session: Session, run: Run, ripples: Ripples) -> Ripples:
    """The runs that it called are aborted, and the one that called it goes on."""
    for id in runs.unended_children(session, run.id):
        aborted, due = abort(session, id, "the run that called it has ended")
        ripples.aborted.extend(aborted)
        ripples.due.extend(due)
    ripples.due.extend(_wake(session, run.parent_id))
    return ripples


def _next_in_line(session: Session, run: Run) -> list[Work]:
    return list(map(Work.of, turns.pass_on(session, run)))


def _wake(session: Session, run_id: str | None) -> list[Work]:
    return list(map(Work.of, holds.wake(session, run_id)))


def _open_repair(session: Session, run: Run, defect: Defect) -> list[Work]:
    agent, release = session.get(Agent, run.agent_id), Release.model_validate(run.release)
    if not (agent and agent.registered) or run.forked_from:
        return []
    if run.fallback or agent.head != release.commit:
        return []  # a patch to a commit that the branch has left would have nowhere to go
    origin = release.pins[defect.package if defect.package < len(release.pins) else 0]
    failure = Failure(
        kind="run",
        message=defect.summary,
        traceback=defect.traceback,
        run_id=run.id,
        origin=origin,
        **dict(release),
    )
    if defect.is_fatal:
        agent.problem = str(Broken(failure))
    repair = records.open_for(session, agent, failure, defect.place)
    return [Work.of(repair)] if repair else []
