"""One run's or repair's time at the door. Every call passes through here."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from grafthost.concurrency import Background
from grafthost.door.chat import ChatRequest
from grafthost.door.models import DEFAULT, Json, Models
from grafthost.errors import GraftError, Refused
from grafthost.ledger.database import Ledger, add
from grafthost.ledger.journal import Usage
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

    def chat(self, body: Any, on_chunk: Callable[[Json], None]) -> asyncio.Task[Json]:
        """Start a model call, which is journalled even if its caller goes away."""
        if self.calls_left <= 0:
            self.trouble = Refused("the run has made all the model calls that it may")
            raise self.trouble
        self.calls_left -= 1
        return self._calls.start(self._chat(body, on_chunk))

    def emit(self, text: str) -> None:
        if text:
            self.on_output(len(text.encode()))
            self.on_emit(text)

    async def end(self) -> None:
        self.calls_left = 0
        await self._calls.finish(GRACE_SECONDS)
        await asyncio.gather(*self._entries)

    async def _chat(self, body: Any, on_chunk: Callable[[Json], None]) -> Json:
        call = Call(owner=self.owner, epoch=self.epoch, kind="model", request=body)
        began = time.monotonic()
        try:
            request = ChatRequest.admit(body)
            call.route = self.models.choose(request.model or self.model or DEFAULT)
            call.usage = Usage().model_dump()  # unknown until the provider answers
            sent = {**request.for_router(), "model": call.route["model"]}
            reply = await self.models.complete(sent, on_chunk)
        except GraftError as error:
            call.error, self.trouble = str(error), error
            raise
        except asyncio.CancelledError:
            call.error = "the run ended before the model had answered"
            raise
        else:
            call.response, call.route = reply["response"], call.route | reply["route"]
            call.usage, self.trouble = Usage(**reply["usage"]).model_dump(), None
            completion: Json = reply["response"]
            return completion
        finally:
            call.seconds = time.monotonic() - began
            # The answer need not wait for the disk: the visit's end does.
            self._entries.append(asyncio.ensure_future(self.ledger.write(add, call)))
