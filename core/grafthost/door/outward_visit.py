"""A run's way to a person, and to the world outside."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from grafthost.approvals import effects
from grafthost.approvals.holds import Hold
from grafthost.common.concurrency import Background
from grafthost.common.outages import insist
from grafthost.door.messages import Outgoing
from grafthost.door.outside import SECONDS, Outside
from grafthost.door.visit import Held, Visit
from grafthost.errors import GraftError, Refused
from grafthost.grants import Grants
from grafthost.ledger import journal
from grafthost.ledger.tables import Agent, Call, Effect, Run

# For what a run sent through a tunnel just before it ended.
DRAIN_SECONDS = 1
# What these allow is done afresh, so a fork that copies the journal must ask for itself.
_PERMITS = ("tool", "connection")


class Shut(Refused):
    """Unlike a refused model call, this does not keep a task from being done."""

    kind = "confined"


@dataclass(eq=False, kw_only=True)
class OutwardVisit(Visit):
    run: Run
    agent: Agent
    outside: Outside
    marked_tools: Sequence[str] = ()  # by its manifests
    is_confined: bool = False  # it runs code that nobody has approved, so nothing may leave
    hold: Hold | None = None
    connections: Background = field(default_factory=Background)  # through tunnels
    # For each tunnel, the request that a marked run has made, and a person's word that it is done.
    tunnel_requests: dict[str, asyncio.Task[Call]] = field(default_factory=dict)
    finished_tunnels: dict[str, GraftError] = field(default_factory=dict)
    _sending: Background = field(default_factory=Background)

    def suspect(self, reason: str) -> None:
        self.suspicion = self.run.suspicion = (
            reason  # for its retries, and the agents that it calls
        )

    @property
    def suspect_roles(self) -> tuple[str, ...]:
        """Its user messages are the repo's words, and text that was scanned on its way in.

        Only a tunnel brings in text unseen.
        """
        return super().suspect_roles if self.agent.grants.get("tunnels") else ("tool",)

    def ask_person(self, kind: str, summary: str, details: Any = None) -> asyncio.Task[Call]:
        async def act(call: Call) -> None:
            self.wait(Hold(kind, summary, {"details": details}, call))

        request = {"summary": summary, "details": details}
        return self.ask(kind, request, act, [request, self.run.id] if kind in _PERMITS else None)

    def reach(
        self, request: Outgoing, *, writes: bool, identity: Any, had_secret: bool = False
    ) -> asyncio.Task[Call]:
        """No known secret leaves, and neither does a request that has been changed to hide one."""
        if (redacted := self.redact(given := dict(request))) is not given:
            request, had_secret = request.model_copy(update=redacted), True

        async def act(call: Call) -> None:
            self.check_confinement()
            agent, grant = await self.outside.permit(self.run.agent_id, request.origin)
            if had_secret:
                advice = f"To send one: graft grant {agent.name} --secret NAME --for HOST"
                where = "and for a URL or a body, --also-in"
                raise Refused(
                    f"{request.summary} holds a secret, so it was not sent. {advice}, {where}"
                )
            may_leak = self.suspicion and self.policy.approvals.marked_reads and request.is_composed
            if not (writes or may_leak):
                call.response = await self.outside.read(agent.id, request)
                return
            self.check_course(call, request.summary)
            scope = request.scope
            standing = scope and Grants.model_validate(agent.grants).allowing(scope)
            if self.suspicion or not (grant.write or standing):
                subject = {"request": call.request, "always": scope and scope.alone}
                self.wait(Hold("write", request.summary, subject, call))
            authority = f"the grant {standing or f'to write to {request.origin}'}"
            # Once begun it is seen through, whatever becomes of the run.
            await asyncio.shield(self._sending.start(self._write(call, authority)))

        return self.ask(request.kind, request.model_dump(), act, identity, writes=writes)

    def check_confinement(self) -> None:
        if self.is_confined:
            raise Shut("beside code that nobody has approved, only models can be called")

    def check_course(self, call: Call, summary: str) -> None:
        """A new write may be an old one in other words, if the replay has not asked for that."""
        call.route = {"summary": summary}
        if earlier := self.replay.unaccounted_effects():
            subject = {
                "request": call.request,
                "already_sent": list(map(journal.receipt, earlier)),
                "earlier_calls": [each.id for each in earlier],
            }
            call.error = "the replay strayed from its journal"
            self.wait(Hold("uncertain", summary, subject, call))

    async def prepare(self, call: Call, authority: str) -> None:
        await self.flush()  # so that a replay takes the same road to here
        await self.ledger.write(effects.prepare, self.run, call, authority)

    def wait(self, hold: Hold) -> NoReturn:
        """Only the first counts. The others are asked for again in the replay."""
        if self.hold is None:
            summary, subject = self.redact(hold.summary), self.redact(hold.subject)
            self.hold, self.is_open = hold._replace(summary=summary, subject=subject), False
            self.on_hold()
        raise Held("the run is waiting")

    async def end(self) -> None:
        self.is_open = False
        await self.connections.finish(DRAIN_SECONDS)
        await self._sending.finish(SECONDS + 1)
        await super().end()

    async def _write(self, call: Call, authority: str) -> None:
        is_prepared = False

        async def prepare() -> None:
            nonlocal is_prepared
            await self.prepare(call, authority)
            is_prepared = True

        failure = None
        try:
            await self.outside.write(self.run.agent_id, call, prepare)
        except GraftError as error:
            journal.note_error(call, failure := error)
        if is_prepared:
            await insist(lambda: self.ledger.write(effects.settle, call, Effect.PREPARED, None))
        if call.effect == Effect.PREPARED:
            self.wait(Hold.in_doubt(call, str(failure)))
        if failure:
            raise failure

    async def _recall(self, call: Call) -> Call:
        if call.kind == "tunnel" and call.effect:
            if call.error_kind != Refused.kind:  # which is a person's word that it is done
                self.wait(
                    Hold.in_doubt(
                        call, "the run used this tunnel before, and Graft cannot see what for"
                    )
                )
            self.finished_tunnels[call.request["name"]] = journal.error_of(call)
        if call.effect == Effect.PREPARED:
            self.wait(Hold.in_doubt(call))
        return await super()._recall(call)
