"""One run's or repair's time at the door. Every call passes through here."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from grafthost.concurrency import Background
from grafthost.door.models import Models
from grafthost.errors import GraftError, Refused
from grafthost.ledger.database import Ledger, add
from grafthost.ledger.tables import Call

# An agent may stop reading a stream just before the usage that ends it.
GRACE_SECONDS = 2


def new_key() -> str:
    """Good at the door only, and only while its run or worker lives."""
    return f"graft-door-{secrets.token_hex(16)}"


@dataclass(eq=False)
class Visit:
    ledger: Ledger
    models: Models
    owner: str
    epoch: int
    calls_left: int
    model: str | None = None
    on_emit: Callable[[str], None] = lambda text: None
    on_output: Callable[[int], None] = lambda size: None
    key: str = field(default_factory=new_key)
    # Why the latest call failed. It explains a run that then dies in some client's exception.
    trouble: GraftError | None = None
    _calls: Background = field(default_factory=Background)
    _entries: list[asyncio.Future[Call]] = field(default_factory=list)

    def count_model_call(self) -> None:
        if self.calls_left <= 0:
            raise Refused("the run has made all the model calls that it may")
        self.calls_left -= 1

    def ask(
        self, kind: str, request: Any, act: Callable[[Call], Awaitable[None]]
    ) -> asyncio.Task[Call]:
        """Have `act` fill in a call's response, and journal it even if its caller goes away.

        A replay is given the call that the journal holds, and `act` is not run.
        """
        return self._calls.start(
            self._ask(Call(owner=self.owner, epoch=self.epoch, kind=kind, request=request), act)
        )

    def emit(self, text: str) -> None:
        if text:
            self.on_output(len(text.encode()))
            self.on_emit(text)

    async def end(self) -> None:
        self.calls_left = 0
        await self._calls.finish(GRACE_SECONDS)
        await asyncio.gather(*self._entries)

    async def _ask(self, call: Call, act: Callable[[Call], Awaitable[None]]) -> Call:
        began = time.monotonic()
        try:
            await act(call)
            self.trouble = None
            return call
        except GraftError as error:
            call.error, self.trouble = str(error), error
            raise
        except asyncio.CancelledError:
            call.error = "the run ended before the answer came"
            raise
        finally:
            call.seconds = time.monotonic() - began
            # The answer need not wait for the disk: the visit's end does.
            self._entries.append(asyncio.ensure_future(self.ledger.write(add, call)))
