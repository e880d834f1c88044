"""Calls at the door that belong to no run: the gateway's, and those that Graft makes for a team."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from grafthost.door.visit import Act, Visit
from grafthost.ledger.tables import Call

# For the answer, which would otherwise take turns at the interpreter with its journal's write.
HEAD_START_SECONDS = 0.005


@dataclass(eq=False, kw_only=True)
class CallerVisit(Visit):
    """One request. It has no run, so its calls say themselves whose they are."""

    caller: str
    on_call: Callable[[Call], None]

    async def _perform(self, call: Call, act: Act) -> Call:
        async def signed(call: Call) -> None:
            try:
                await act(call)
            finally:
                call.route = (call.route or {}) | {"caller": self.caller}

        try:
            return await super()._perform(call, signed)
        finally:
            self.on_call(call)

    async def _journal(self, call: Call) -> None:
        await asyncio.sleep(HEAD_START_SECONDS)
        await super()._journal(call)
