"""A person's decision, and the act that follows it."""

from contextlib import suppress
from typing import Literal

from pydantic import Field
from sqlmodel import Session

from grafthost.approvals import holds, inbox
from grafthost.concurrency import Shared
from grafthost.door.outside import NoAnswer, Outside
from grafthost.errors import Conflict, GraftError, Refused, Unavailable
from grafthost.flow import Flow
from grafthost.forges import Forges
from grafthost.formats import Strict
from grafthost.ledger import journal, runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.signatures import Signer
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Delivery, Effect, Run
from grafthost.repair.patches import Patch
from grafthost.repair.publishing import publish, pull_request_text
from grafthost.repair.records import revise
from grafthost.repos.store import GitStore


class Decision(Strict):
    digest: str = Field(max_length=200)
    comment: str | None = Field(None, max_length=100_000)
    parked: Literal["all", "newest", "none"] = "all"  # the events to run once a patch has landed


class Decisions:
    def __init__(
        self,
        ledger: Ledger,
        durable: Durable,
        git: GitStore,
        forges: Forges,
        outside: Outside,
        flow: Flow,
        signer: Signer,
    ) -> None:
        self._ledger = ledger
        self._durable = durable
        self._git = git
        self._forges = forges
        self._outside = outside
        self._flow = flow
        self._signer = signer
        self._deliveries: Shared[Approval] = Shared()

    async def decide(
        self, id: str, verdict: Literal["approve", "reject", "revise"], decision: Decision, by: str
    ) -> Approval:
        """To revise a patch is to reject it, and have its repair try again with the comment."""
        status = ApprovalStatus.APPROVED if verdict == "approve" else ApprovalStatus.REJECTED
        if verdict == "revise" and not decision.comment:
            raise GraftError("say what should change, in the comment")

        def record(session: Session) -> tuple[Approval, list[Work]]:
            approval = inbox.decide(session, id, status, decision.digest, by, decision.comment)
            if verdict == "approve" and approval.kind == "patch":
                parked = [run.id for run in runs.parked(session, approval.agent_id)]
                approval.dropped = {"all": [], "newest": parked[:-1], "none": parked}[
                    decision.parked
                ]
            approval.signed = self._signer.sign(inbox.statement(approval))
            due = [Work.of(revise(session, approval))] if verdict == "revise" else []
            if approval.run_id:
                holds.answer(session, approval)
            return approval, due + list(map(Work.of, holds.wake(session, approval.run_id)))

        approval, due = await self._ledger.write(record)
        for work in due:
            await self._durable.start(work)
        return await self._act_on(approval)

    async def retry(self, id: str) -> Approval:
        return await self._act_on(await self._ledger.write(inbox.deliver_again, id))

    async def deliver(self, id: str) -> Approval:
        return await self._deliveries.join(id, lambda: self._deliver(id))

    async def _act_on(self, approval: Approval) -> Approval:
        """An act that did not happen is an error, and never a quiet success."""
        if approval.delivery == Delivery.DUE:
            await self._durable.start(Work.of(approval))
            approval = await self.deliver(approval.id)
        if approval.status == ApprovalStatus.SUPERSEDED:
            raise Conflict(f"nothing was pushed: {approval.error}")
        if approval.delivery == Delivery.FAILED and approval.kind == "patch":
            advice = f"the approval stands; when that is mended: graft retry {approval.id}"
            raise Unavailable("push", f"it was not published: {approval.error} ({advice})")
        if approval.delivery == Delivery.FAILED:
            raise Unavailable("network", f"it was approved, but {approval.error}")
        return approval

    async def _deliver(self, id: str) -> Approval:
        approval = await self._ledger.read(get, Approval, id)
        if approval.delivery != Delivery.DUE:
            return approval
        if not self._signer.has_signed(inbox.statement(approval), approval.signed):
            refusal = Refused("its record is not the one that was signed")
            return await self._ledger.write(inbox.note_delivery, id, refusal)
        return await (self._push if approval.kind == "patch" else self._send)(approval)

    async def _push(self, approval: Approval) -> Approval:
        patch, refusal, link = Patch.model_validate(approval.subject), None, None
        title, body = pull_request_text(approval.summary, patch)
        try:
            link = await publish(self._git, self._forges, patch, title=title, body=body)
        except GraftError as error:
            refusal = error
        for id in () if refusal else approval.dropped:
            with suppress(Conflict):  # it has ended meanwhile
                await self._flow.abort(id, f"{approval.decided_by} chose not to run it")
        approval = await self._ledger.write(inbox.note_delivery, approval.id, refusal, link)
        if agent := await self._ledger.read(lambda session: session.get(Agent, approval.agent_id)):
            await self._flow.recheck(agent)
        return approval

    async def _send(self, approval: Approval) -> Approval:
        """The bytes that were approved, at most once. The run's replay finds the outcome."""
        call = await self._ledger.write(holds.claim, approval.id)
        failure: GraftError | None = NoAnswer(
            "network", "the host stopped before it had the answer"
        )
        if call:
            try:
                call.response = await self._outside.send(approval.agent_id, call.kind, call.request)
                call.effect, failure = Effect.COMMITTED, None
            except GraftError as error:
                call.effect, failure = (
                    Effect.PREPARED if isinstance(error, NoAnswer) else None,
                    error,
                )
                journal.note_error(call, error)

        def record(session: Session) -> tuple[Approval, list[Run]]:
            if call:
                journal.save(session, call)
            return inbox.note_delivery(session, approval.id, failure), holds.wake(
                session, approval.run_id
            )

        delivered, woken = await self._ledger.write(record)
        await self._flow.start(woken)
        return delivered
