"""How far a goal or a workflow has got, as the ledger has it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from sqlmodel import Session, col, or_, select

from grafthost.approvals import holds, pauses
from grafthost.goals import shapes
from grafthost.goals.orders import Stopped
from grafthost.graphs.steps import Step
from grafthost.ledger import runs
from grafthost.ledger.journal import Usage
from grafthost.ledger.tables import Approval, ApprovalStatus, Run, RunStatus

_WAITS = {"plan": "awaiting_plan", "question": "awaiting_answer"}
_STANDING = ("id", "parent_id", "step", "status", "error", "usage", "graph")


class StepProgress(BaseModel):
    name: str
    kind: str
    title: str
    needs: list[str]
    status: str  # its run's, or `pending` or `skipped`
    run: str | None = None
    error: str | None = None
    usage: Usage | None = None
    steps: list["StepProgress"] = []


class Progress(BaseModel):
    id: str
    status: RunStatus
    outcome: str | None
    is_settled: bool  # it has ended, or nothing can move without a person
    awaits: list[str]  # pending approvals
    steps: list[StepProgress]


def outline(name: str, step: Step, *, is_skipped: bool = False) -> dict[str, Any]:
    described = step.model_dump(mode="json", include={"kind", "title", "needs"})
    return {"name": name, **described, "status": "skipped" if is_skipped else "pending"}


def show(session: Session, run: Run, outlines: dict[str, dict[str, Any]]) -> None:
    shown = {each["name"]: each for each in run.graph or ()} | outlines
    runs.amend(session, run, graph=list(shown.values()))


def why_failed(session: Session, id: str) -> str | None:
    """The kind of error of the first of a run's steps to fail."""
    failed = select(Run.error_kind).filter_by(parent_id=id, status=RunStatus.FAILED)
    return session.exec(failed.order_by(col(Run.finished_at))).first()


def was_refused_money(session: Session, run: Run) -> bool:
    root = run.root_id or run.id
    family = select(Run.id).where(or_(Run.id == root, Run.root_id == root))
    refused = select(Approval.id).where(
        col(Approval.run_id).in_(family),
        Approval.kind == pauses.KIND,
        col(Approval.status).in_([ApprovalStatus.REJECTED, ApprovalStatus.EXPIRED]),
    )
    return session.exec(refused).first() is not None


def of(session: Session, run: Run) -> Progress:
    columns = [vars(Run)[name] for name in _STANDING]
    root, children = run.root_id or run.id, defaultdict(list)
    family = select(*columns).where(or_(Run.id == root, Run.root_id == root))
    rows = {row.id: row for row in session.connection().execute(family)}
    for row in rows.values():
        children[row.parent_id].append(row)
    if rows[run.id].status != run.status:  # it has just moved on
        return of(session, session.get_one(Run, run.id, populate_existing=True))

    def descendants(row: Any) -> list[Any]:
        return [row, *(each for child in children[row.id] for each in descendants(child))]

    def steps_of(parent: Any) -> list[StepProgress]:
        begun = {row.step.rpartition("/")[2]: row for row in children[parent.id] if row.step}
        return [
            StepProgress.model_validate(
                each | row._asdict() | {"run": row.id, "steps": steps_of(row)}
            )
            if (row := begun.get(each["name"]))
            else StepProgress.model_validate(each)
            for each in parent.graph or ()
        ]

    statuses = {row.id: row.status for row in descendants(rows[run.id])}
    held = [id for id in statuses if statuses[id] in runs.HELD]
    awaited = holds.awaited_by(session, held) if held else []
    is_still = not any(status in runs.ACTIVE for status in statuses.values())
    is_stuck = bool(awaited) or RunStatus.PARKED in statuses.values()
    is_settled = run.status not in runs.UNENDED or (is_still and is_stuck)
    return Progress(
        id=run.id,
        status=RunStatus(run.status),
        outcome=outcome(run, awaited) if is_settled else None,
        is_settled=is_settled,
        awaits=[each.id for each in awaited],
        steps=steps_of(rows[run.id]),
    )


def outcome(run: Run, awaited: Sequence[Approval] = ()) -> str:
    if run.status == RunStatus.SUCCEEDED:
        is_goal = run.event["source"] == shapes.SOURCE
        return str(run.output["outcome"]) if is_goal else "done"
    if run.status not in runs.UNENDED:
        return run.error_kind if run.error_kind in Stopped.KINDS else str(run.status)
    if any(each.kind == pauses.KIND and each.subject.get("account") for each in awaited):
        return "over_budget"
    if not awaited:
        return str(RunStatus.PARKED)
    if awaited[0].kind == "plan" and awaited[0].subject["objections"]:
        return "plan_disputed"
    return _WAITS.get(awaited[0].kind, "awaiting_approval")
