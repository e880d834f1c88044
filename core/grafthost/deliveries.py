"""The act that follows an approval. Any host may do it, and only one does at a time."""

from contextlib import suppress

from grafthost.approvals import effects, inbox
from grafthost.common.outages import insist
from grafthost.door.outside import Outside
from grafthost.door.transport import NoAnswer
from grafthost.errors import Conflict, GraftError, Refused
from grafthost.flow import Flow
from grafthost.forges import Forges
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.leases import lease
from grafthost.ledger.tables import Agent, Approval, Call, Delivery, Effect
from grafthost.repair.patches import Patch
from grafthost.repair.publishing import publish, pull_request_text
from grafthost.repos.store import GitStore


class Deliveries:
    def __init__(
        self,
        ledger: Ledger,
        git: GitStore,
        forges: Forges,
        outside: Outside,
        flow: Flow,
    ) -> None:
        self._ledger = ledger
        self._git = git
        self._forges = forges
        self._outside = outside
        self._flow = flow

    async def deliver(self, id: str) -> None:
        """A host that takes this over waits for one that is still at it."""
        async with lease(self._ledger, f"deliver {id}"):
            approval = await self._ledger.read(get, Approval, id)
            if approval.delivery == Delivery.DUE:
                await (self._push if approval.kind == "patch" else self._send)(approval)

    async def _push(self, approval: Approval) -> None:
        refusal, link = None, None
        try:
            self._verify(approval)
            patch = Patch.model_validate(approval.subject)
            title, body = pull_request_text(approval.summary, patch)
            link = await publish(self._git, self._forges, patch, title=title, body=body)
        except GraftError as error:
            refusal = self._redacted(error, approval)
        for id in () if refusal else approval.dropped:
            with suppress(Conflict):  # it has ended meanwhile
                await self._flow.abort(id, f"{approval.decided_by} chose not to run it")
        await self._ledger.write(inbox.note_delivery, approval.id, refusal, link)
        agent = await self._ledger.read(lambda session: session.get(Agent, approval.agent_id))
        if agent and agent.registered:
            await self._flow.recheck(agent)

    async def _send(self, approval: Approval) -> None:
        """The bytes that were approved, at most once. The run's replay finds the outcome."""
        call = await self._ledger.read(get, Call, approval.subject["call"])
        was = call.effect

        async def claim() -> None:
            nonlocal was
            await self._ledger.write(effects.claim, approval, call)
            was = Effect.PREPARED

        try:
            if was != Effect.HELD:  # and the host that claimed it has let its lease lapse
                raise NoAnswer("network", "the host that was sending it stopped answering")
            self._verify(approval)
            call.request = approval.subject["request"]  # which the signature covers
            await self._outside.write(approval.agent_id, call, claim)
        except GraftError as error:
            if call.effect == Effect.HELD:
                call.effect = None
            journal.note_error(call, self._redacted(error, approval))
        woken = await insist(lambda: self._ledger.write(effects.settle, call, was, approval.id))
        await self._flow.start(woken)

    def _redacted(self, error: GraftError, approval: Approval) -> GraftError:
        """It may quote a server. A response is redacted where it arrives."""
        error.args = (self._ledger.redact({"error": str(error)}, approval.team)["error"],)
        return error

    def _verify(self, approval: Approval) -> None:
        if not self._ledger.signer.has_signed(inbox.statement(approval), approval.signed):
            raise Refused("its record is not the one that was signed")
