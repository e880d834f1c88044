"""A person's decision, and the act that follows it."""

from sqlmodel import Session

from grafthost.approvals import holds, inbox
from grafthost.concurrency import Shared
from grafthost.door.outside import NoAnswer, Outside
from grafthost.errors import Conflict, GraftError, Unavailable
from grafthost.flow import Flow
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Delivery, Effect, Run
from grafthost.repair.publishing import publish
from grafthost.repair.records import Patch
from grafthost.repos.store import GitStore


class Decisions:
    def __init__(
        self, ledger: Ledger, durable: Durable, git: GitStore, outside: Outside, flow: Flow
    ) -> None:
        self._ledger = ledger
        self._durable = durable
        self._git = git
        self._outside = outside
        self._flow = flow
        self._deliveries: Shared[Approval] = Shared()

    async def decide(
        self, id: str, verdict: ApprovalStatus, seen: str, by: str, comment: str | None
    ) -> Approval:
        def record(session: Session) -> tuple[Approval, list[Run]]:
            approval = inbox.decide(session, id, verdict, seen, by, comment)
            if approval.run_id:
                holds.answer(session, approval)
            return approval, holds.wake(session, approval.run_id)

        approval, woken = await self._ledger.write(record)
        await self._flow.start(woken)
        return await self._act_on(approval)

    async def retry(self, id: str) -> Approval:
        return await self._act_on(await self._ledger.write(inbox.deliver_again, id))

    async def deliver(self, id: str) -> Approval:
        return await self._deliveries.join(id, lambda: self._deliver(id))

    async def _act_on(self, approval: Approval) -> Approval:
        """An act that did not happen is an error, and never a quiet success."""
        if approval.delivery == Delivery.DUE:
            await self._durable.start(Work("deliver", approval.id, approval.attempt))
            approval = await self.deliver(approval.id)
        if approval.status == ApprovalStatus.SUPERSEDED:
            raise Conflict(f"nothing was pushed: {approval.error}")
        if approval.delivery == Delivery.FAILED and approval.kind == "patch":
            advice = f"the approval stands; when that is mended: graft retry {approval.id}"
            raise Unavailable("push", f"nothing was pushed: {approval.error} ({advice})")
        if approval.delivery == Delivery.FAILED:
            raise Unavailable("network", f"it was approved, but {approval.error}")
        return approval

    async def _deliver(self, id: str) -> Approval:
        approval = await self._ledger.read(get, Approval, id)
        if approval.delivery != Delivery.DUE:
            return approval
        return await (self._push if approval.kind == "patch" else self._send)(approval)

    async def _push(self, approval: Approval) -> Approval:
        refusal = None
        try:
            await publish(self._git, Patch.model_validate(approval.subject))
        except GraftError as error:
            refusal = error
        approval = await self._ledger.write(inbox.note_delivery, approval.id, refusal)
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
