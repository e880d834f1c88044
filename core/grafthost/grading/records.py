"""The runs of evals, which can be inspected like any other, and the verdicts on commits."""

from typing import Any

from sqlmodel import Session, col, delete, select

from grafthost.common.folders import digest
from grafthost.endings import Ending
from grafthost.grading.cases import Case
from grafthost.grading.findings import Finding
from grafthost.ledger import journal
from grafthost.ledger.database import get
from grafthost.ledger.tables import Agent, Run, RunStatus, now
from grafthost.ledger.tables.evals import Verdict
from grafthost.repos.sources import Release

RECORDINGS_SEARCHED = 50
VERDICTS_KEPT = 100  # for each agent
_INCONCLUSIVE = "inconclusive"


def begin(session: Session, run: Run, case: Case) -> None:
    """Stored as ended, and as the run of no real agent, so nothing can take it up and send."""
    stored = Run(**run.model_dump() | _unfinished("the eval has not finished"))
    stored.agent_id, stored.agent = _owner(run, case), f"{run.agent}~evals"
    stored.started_at = stored.finished_at = now()
    session.add(stored)


def finish(
    session: Session, id: str, case: Case, ending: Ending, finding: Finding
) -> dict[str, Any]:
    """Returns what the run used."""
    run, usage = get(session, Run, id), journal.total_usage(session, id).model_dump()
    run.sqlmodel_update({"status": ending.status, "error": None, "error_kind": None})
    run.sqlmodel_update({**ending.result, "usage": usage, "finished_at": now()})
    run.notes = [*run.notes, f"the eval {case.name!r}: {finding.outcome}", *finding.reasons]
    if finding.outcome == "inconclusive":
        run.sqlmodel_update(_unfinished(finding.reasons[0]))
    elif ending.hold:
        run.sqlmodel_update(_unfinished(ending.hold.summary, ending.hold.kind))
    return usage


def recording_for(session: Session, run: Run, case: Case) -> str | None:
    """The case's newest live run with this model, and if there is one, of this commit."""
    live = select(Run.id, Run.release).where(
        Run.agent_id == _owner(run, case),
        col(Run.model).is_not_distinct_from(run.model),
        col(Run.forked_from).is_(None),
        col(Run.error_kind).is_distinct_from(_INCONCLUSIVE),
    )
    found = session.exec(live.order_by(col(Run.id).desc()).limit(RECORDINGS_SEARCHED)).all()
    commit = Release.model_validate(run.release).commit
    same = [each for each in found if Release.model_validate(each[1]).commit == commit]
    return next((id for id, _ in same or found), None)


def verdict(session: Session, agent_id: str, commits: str) -> Verdict | None:
    return session.get(Verdict, (agent_id, commits))


def keep(session: Session, new: Verdict) -> None:
    if session.get(Agent, new.agent_id, with_for_update=True):  # it may have been removed
        session.merge(new)
        own = col(Verdict.agent_id) == new.agent_id
        newest = select(Verdict.commits).where(own).order_by(col(Verdict.created_at).desc())
        is_old = col(Verdict.commits).not_in(newest.limit(VERDICTS_KEPT))
        session.exec(delete(Verdict).where(own, is_old))


def _owner(run: Run, case: Case) -> str:
    return f"eval_{digest(run.agent_id, case.mark)[:24]}"


def _unfinished(why: str, kind: str = _INCONCLUSIVE) -> dict[str, Any]:
    return {"status": RunStatus.ABORTED, "error": why, "error_kind": kind}
