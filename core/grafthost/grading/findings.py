"""How a case fared, by what the host saw at the door."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

from graft_worker.authoring.record import Run as Observed
from grafthost.approvals import pauses
from grafthost.door.dry_visit import describe
from grafthost.door.run_visit import RunVisit
from grafthost.endings import Ending
from grafthost.grading.cases import Case
from grafthost.grading.reports import Outcome
from grafthost.grading.visits import REJECTED, UNANSWERED, UNRECORDED
from grafthost.ledger import journal
from grafthost.ledger.tables import Call


class Finding(NamedTuple):
    outcome: Outcome
    reasons: list[str]


def observe(ending: Ending, calls: Sequence[Call]) -> Observed:
    """Its tool calls are those in the model's own replies, which no agent can make up."""
    observed = Observed(ending.status, ending.result.get("output"))
    for call in calls:
        if call.kind == "model" and call.response:
            observed.note_request(call.request)
            for choice in call.response["choices"][:1]:
                observed.note_reply(choice["message"])
    return observed


def find(case: Case, ending: Ending, visit: RunVisit, calls: Sequence[Call]) -> Finding:
    """All but what a judge has to say."""
    if outage := next(filter(None, map(_outage, calls)), None):
        return Finding("inconclusive", [outage])
    if hold := ending.hold:
        # A loop, or a run's own budget, is the agent's doing. A day's budget is not.
        if hold.kind == UNRECORDED or hold.subject.get("account", visit.owner) != visit.owner:
            return Finding("inconclusive", [hold.summary])
        if hold.kind in (UNANSWERED, pauses.KIND):
            return Finding("failed", [hold.summary])
    if not (misses := case.misses(observe(ending, calls))):
        return Finding("passed", [])
    if refusals := [each for each in visit.refusals if each != REJECTED]:
        return Finding("inconclusive", refusals)  # an operator can cure it, with no new commit
    cause = hold.summary if hold else ending.result.get("error")
    return Finding("failed", [f"{misses[0]}: {cause}"] if cause else misses)


def _outage(call: Call) -> str | None:
    kind = call.error_kind
    if kind in ("credential", "credentials") or journal.may_pass(kind, call.error_status):
        return call.error
    if call.kind == "http" and call.response:
        status = call.response["status"]
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            return f"{describe(call)} was answered with {status}"
    return None
