"""One run's or repair's time at the door. Every call passes through here."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any, NoReturn, TypeVar

from grafthost.approvals.holds import Hold
from grafthost.budgets.caps import Terms
from grafthost.budgets.loops import Loops
from grafthost.budgets.purse import Purse
from grafthost.common.concurrency import Background
from grafthost.common.folders import digest
from grafthost.common.outages import OUTAGES, insist
from grafthost.door import suspicion
from grafthost.door.models import Models
from grafthost.door.replay import Replay
from grafthost.door.screening import at_leisure, for_journal, is_long
from grafthost.errors import Busy, GraftError, Refused
from grafthost.guards.texts import STRANGERS
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger, new_row
from grafthost.ledger.tables import Agent, Call, Effect
from grafthost.secrets.values import Redactor
from grafthost.settings.policy import Policy
from grafthost.signals import logs, metrics

# An agent may stop reading a stream just before the usage that ends it.
GRACE_SECONDS = 2
MAX_REFUSALS = 20
T = TypeVar("T")
Act = Callable[[Call], Awaitable[None]]


def new_key() -> str:
    """Good at the door only, and only while its run or worker lives."""
    return f"graft-door-{secrets.token_hex(16)}"


class Held(GraftError):
    """The call must wait for someone, so its run has been stopped."""

    kind = "waiting"


@dataclass(eq=False, kw_only=True)
class Visit:
    ledger: Ledger
    models: Models
    owner: str
    epoch: int
    team: str
    agent: Agent | None  # None for a caller from outside
    policy: Policy
    thread: str | None = None  # placeholders are stable within it, or else within the owner
    model: str | None = None
    model_override: str | None = None
    approved_model: str | None = None  # which a person approved with a plan
    fallbacks: Sequence[str] = ()  # in place of the Router's own
    prompt: list[dict[str, Any]] | None = None  # the manifest of one that Graft composed
    terms: Terms = field(default_factory=Terms)
    loops: Loops = field(default_factory=Loops)
    real_secrets: Redactor = field(default_factory=Redactor)  # those that its sandbox holds
    replay: Replay = field(default_factory=Replay)
    on_emit: Callable[[str], None] = lambda text: None
    on_output: Callable[[int], None] = lambda size: None
    on_hold: Callable[[], object] = lambda: None
    key: str = field(default_factory=new_key)
    # Why the latest call failed. It explains a run that then dies in some client's exception.
    trouble: GraftError | None = None
    refusals: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)  # each call's digest
    suspicion: str | None = None
    outage: Exception | None = None  # of the database, for which the visit was broken off
    is_open: bool = True
    _unsent: str = ""  # emitted text that may be the start of a secret
    _ended: asyncio.Event = field(default_factory=asyncio.Event)
    _calls: Background = field(default_factory=Background)
    _entries: list[asyncio.Future[None]] = field(default_factory=list)

    @cached_property
    def purse(self) -> Purse:
        treasury, budget = self.models.treasury, self.policy.budget
        return Purse(treasury, self.owner, self.team, self.agent, budget, self.terms)

    def ask(
        self, kind: str, request: Any, act: Act, identity: Any = None, *, writes: bool = False
    ) -> asyncio.Task[Call]:
        """Have `act` fill in a call's response, and journal it even if its caller goes away.

        A replay is given the call that the journal holds, and `act` is not run. It is matched by
        its `identity`, which is by default the whole request.
        """
        if not self.is_open:
            raise Refused("the run has ended")
        mark = digest(kind, request if identity is None else identity)
        self.asked.append(mark)
        request = self.redact(request)
        call = new_row(
            Call, owner=self.owner, epoch=self.epoch, kind=kind, request=request, digest=mark
        )
        earlier = self.replay.take(mark) or (
            self.replay.take(journal.any_of(kind)) if writes else None
        )
        return self._calls.start(self._answer(call, act, earlier))

    def wait(self, hold: Hold) -> NoReturn:
        """Only a run can wait for a person."""
        raise Refused(hold.summary)

    def suspect(self, reason: str) -> None:
        """For `suspicion.mark` alone, which also stores it."""
        self.suspicion = reason

    @property
    def suspect_roles(self) -> tuple[str, ...]:
        """Those whose messages may hold a stranger's words that no scan has seen."""
        return STRANGERS

    @property
    def known(self) -> Redactor:
        return self.models.secrets.known(self.team)

    def redact(self, value: T) -> T:
        return self.known(value)

    async def without_secrets(self, value: Any) -> Any:
        """Also without those that only the guards can find."""
        return await at_leisure(is_long(value), for_journal, self.models.guards, self.known, value)

    def emit(self, text: str) -> None:
        self.on_output(len(text.encode()))
        # A pause for any other secret would tell a watcher that the agent had guessed its start.
        safe, self._unsent = self.real_secrets.split(self.redact(self._unsent + text))
        if safe:
            self.on_emit(safe)

    async def end(self) -> None:
        self.is_open = False
        self._ended.set()
        if self._unsent:
            self.on_emit(self._unsent)
        await self._calls.finish(GRACE_SECONDS)
        await self.flush()
        await insist(self.purse.catch_up)

    async def flush(self) -> None:
        await asyncio.shield(asyncio.gather(*self._entries))

    async def _answer(self, call: Call, act: Act, earlier: Call | None) -> Call:
        try:
            answered = await self._recall(earlier) if earlier else await self._perform(call, act)
            await suspicion.read_answer(self, answered)
        except Held:
            await self._ended.wait()  # the agent must never see an answer to act on
            raise
        except OUTAGES as error:
            self.outage, self.is_open = error, False
            self.on_hold()
            raise Busy(HTTPStatus.SERVICE_UNAVAILABLE, "the database is away") from None
        except GraftError as error:
            self.trouble = error
            if error.kind == Refused.kind and str(error) not in self.refusals:
                self.refusals = [*self.refusals, str(error)][:MAX_REFUSALS]
            raise
        self.trouble = None
        return answered

    async def _recall(self, call: Call) -> Call:
        # A write is seen through even if its caller is cut short.
        if call.error and (call.error_kind or call.effect != Effect.COMMITTED):
            raise journal.error_of(call)
        return call

    async def _perform(self, call: Call, act: Act) -> Call:
        began, is_held, is_lost = time.monotonic(), False, False
        try:
            with logs.about(self.team, self.agent.name if self.agent else None, self.owner):
                await act(call)
            return call
        except Held:
            is_held = True  # so it is stored later, together with what it waits for
            raise
        except GraftError as error:
            journal.note_error(call, error)
            raise
        except BaseException as error:
            # What its own transaction stored is all that is known, unless it was paid for.
            is_lost = isinstance(error, OUTAGES) and call.usage is None
            call.error = call.error or "the run ended before the answer came"
            raise
        finally:
            call.seconds = time.monotonic() - began
            call.response, call.error = self.redact(call.response), self.redact(call.error)
            call.route = self.redact(call.route)
            metrics.count_call(call, self.team, self.agent, is_held=is_held)
            # The answer need not wait for the disk: the visit's end does.
            if not (is_held or is_lost):
                self._entries.append(asyncio.create_task(self._journal(call)))

    async def _journal(self, call: Call) -> None:
        # An answer reaches the disk with whatever comes of it: a call, an effect or the run's end.
        in_passing = call.kind == "model" and self.agent is not None
        entry = partial(journal.record, call=call)
        await insist(lambda: self.purse.write(entry, in_passing=in_passing))
