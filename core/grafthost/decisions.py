"""A person's decision, and what it sets going."""

from typing import Literal

from pydantic import Field
from sqlmodel import Session

from grafthost.approvals import deadlines, holds, inbox
from grafthost.approvals.inbox import Vote
from grafthost.approvals.terms import Terms
from grafthost.common.formats import Strict
from grafthost.errors import Conflict, GraftError, Unavailable
from grafthost.goals import proposals
from grafthost.grants import Grants
from grafthost.ledger import agents, runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Approval, ApprovalStatus, Delivery
from grafthost.repair import records
from grafthost.settings import Settings

Verdict = Literal["approve", "reject", "revise"]


class Choices(Strict):
    comment: str | None = Field(None, max_length=100_000)
    always: bool = False  # also give the standing grant that the request offers


class Decision(Choices):
    digest: str = Field(max_length=200)
    parked: Literal["all", "newest", "none"] = "all"  # the events to run once a patch has landed
    events: list[str] | None = None  # the parked runs that were shown: no other is dropped


class Decisions:
    def __init__(self, ledger: Ledger, durable: Durable, settings: Settings) -> None:
        self._ledger = ledger
        self._durable = durable
        self._settings = settings

    async def decide(self, id: str, verdict: Verdict, decision: Decision, by: str) -> Approval:
        """To revise a patch or a plan is to reject it, and have it made anew with the comment."""
        if verdict == "revise" and not decision.comment:
            raise GraftError("say what should change, in the comment")
        if decision.parked != "all" and decision.events is None:
            raise GraftError("to drop parked events, list those that you were shown in `events`")
        if verdict != "approve" and decision.always:
            raise GraftError("`always` goes only with an approval")
        await self._expire(id)  # housekeeping may not have come round to it
        approval, due = await self._ledger.write(self._record, id, verdict, decision, by)
        for work in due:
            await self._durable.start(work)
        return await self._act_on(approval)

    async def retry(self, id: str) -> Approval:
        return await self._act_on(await self._ledger.write(inbox.deliver_again, id))

    async def keep_deadlines(self) -> None:
        """Every host may do this at once."""
        expired, forgotten = await self._ledger.read(deadlines.overdue, self._settings)
        for id in expired:
            await self._expire(id)
        for ids in forgotten:
            await self._ledger.write(deadlines.remind, self._settings, ids)

    def _record(
        self, session: Session, id: str, verdict: Verdict, decision: Decision, by: str
    ) -> tuple[Approval, list[Work]]:
        approval = inbox.lock(session, id)
        inbox.check(approval, decision.digest)
        said = self._ledger.redact({"comment": decision.comment}, approval.team)
        vote = Vote(by=by, always=decision.always, **said)
        if verdict == "approve":
            terms = Terms.of(session, self._settings, approval)
            inbox.approve(session, approval, vote, terms.reviewers)
            _drop_parked(session, approval, decision)
        else:
            inbox.reject(session, approval, vote)
        if approval.status == ApprovalStatus.PENDING:
            return approval, []
        approval.signed = self._ledger.signer.sign(inbox.statement(approval))
        due = []
        if verdict == "revise" and approval.kind != "plan":
            revise = proposals.revise if approval.subject.get("goal") else records.revise
            due.append(Work.of(revise(session, approval)))
        if approval.run_id:
            holds.answer(session, approval, wants_changes=verdict == "revise")
        if verdict == "approve" and all(each["always"] for each in approval.votes):
            _allow_always(session, approval)
        return approval, due + list(map(Work.of, holds.wake(session, approval.run_id)))

    async def _expire(self, id: str) -> None:
        for run in await self._ledger.write(deadlines.expire, self._settings, id):
            await self._durable.start(Work.of(run))

    async def _act_on(self, approval: Approval) -> Approval:
        """An act that did not happen is an error, and never a quiet success."""
        if approval.delivery == Delivery.DUE:
            await self._durable.perform(Work.of(approval))
            approval = await self._ledger.read(get, Approval, approval.id)
        if approval.delivery == Delivery.DUE:
            raise Unavailable("host", "it was approved, and a host will act on it shortly")
        if approval.status == ApprovalStatus.SUPERSEDED:
            raise Conflict(f"nothing was pushed: {approval.error}")
        if approval.delivery == Delivery.FAILED and approval.kind == "patch":
            advice = f"the approval stands; when that is mended: graft retry {approval.id}"
            raise Unavailable("push", f"it was not published: {approval.error} ({advice})")
        if approval.delivery == Delivery.FAILED:
            raise Unavailable("network", f"it was approved, but {approval.error}")
        return approval


def _drop_parked(session: Session, approval: Approval, decision: Decision) -> None:
    """An event that any of a patch's reviewers chose to drop is dropped."""
    if approval.kind == "patch" and decision.parked != "all" and not approval.subject.get("goal"):
        parked = {run.id for run in runs.parked(session, approval.agent_id, lock=False)}
        shown = sorted(parked.intersection(decision.events or ()))
        dropped = shown if decision.parked == "none" else shown[:-1]
        approval.dropped = sorted({*approval.dropped, *dropped})


def _allow_always(session: Session, approval: Approval) -> None:
    more = Grants(allowed=[approval.subject["always"]])
    agents.change_grants(
        session, approval.agent_id, lambda old: Grants.model_validate(old).plus(more).model_dump()
    )
