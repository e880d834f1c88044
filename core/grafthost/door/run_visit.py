"""What only a run may ask for, beside its way out: its memory, `once`, and another agent."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, Field
from sqlmodel import Session

from grafthost.approvals.holds import Hold
from grafthost.common.folders import digest
from grafthost.common.formats import Model
from grafthost.door import suspicion
from grafthost.door.outward_visit import OutwardVisit
from grafthost.door.spending import count_agent_call
from grafthost.errors import Refused, Unavailable
from grafthost.grants import REFERENCE, Grants
from grafthost.ledger import runs
from grafthost.ledger.database import get
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Agent, Call, Effect, Run, RunStatus
from grafthost.ledger.threads import OpenThread
from grafthost.repos.options import McpServer

# Given a name, an event's fields and an identity, starts another agent.
Delegate = Callable[[str, dict[str, Any], str, runs.Note], Awaitable[Run]]

HOST_KEYS = "graft: "  # no key of repo code may begin so, or it could vouch for its own work


class Defect(BaseModel):
    """A fault in repo code, by the worker's own account."""

    message: str = Field(max_length=4_000)
    traceback: str = Field(max_length=16_000)
    package: int = Field(ge=0)
    place: str = Field(min_length=1, max_length=1_000)
    is_fatal: bool  # or the run went on, as after a tool's

    @property
    def summary(self) -> str:
        return f"{self.message} (at {self.place})"


@dataclass(eq=False, kw_only=True)
class RunVisit(OutwardVisit):
    mcp_servers: dict[str, McpServer]
    delegate: Delegate
    follow: Callable[[str], Awaitable[Run]]  # a run that it started, until that settles
    defect: Defect | None = None
    log: str = ""  # of the sandboxes that the host used for it, if it has no fork of its own
    memory: OpenThread = field(default_factory=OpenThread)
    read_only_tools: set[tuple[str, str]] = field(default_factory=set)
    _kept: dict[str, Any] = field(default_factory=dict)
    _once_began: dict[str, int] = field(default_factory=dict)
    _delegations: Counter[str] = field(default_factory=Counter)

    def call_agent(self, name: str, event: dict[str, Any]) -> asyncio.Task[Call]:
        request = {"name": name, **event}
        mark = digest(request)
        self._delegations[mark] += 1
        identity = f"{self.run.id} {mark} {self._delegations[mark]}"

        async def act(call: Call) -> None:
            self.check_confinement()
            self.check_course(call, f"a call of the agent {name}")
            await self.hand_on(call, partial(self.delegate, name, event, identity))

        return self.ask("agent", request, act, identity, writes=True)

    async def hand_on(self, call: Call, start: Callable[[runs.Note], Awaitable[Run]]) -> None:
        """Answer the call with the output of another run, which draws on this one's budget."""
        await count_agent_call(self, call)
        await self.flush()  # so that a replay takes the same road to here
        await start(partial(self._note_child, call))
        await self._await_child(call)

    async def once(
        self, key: str, shape: type[Model], make: Callable[[], Awaitable[Model]]
    ) -> Model:
        """As `host.once`, for a run whose program is the host's own."""
        key = HOST_KEYS + key
        kept = self.recall(key) or await self.keep(key, (await make()).model_dump(mode="json"))
        return shape.model_validate(kept["value"])

    def recall(self, key: str) -> Any:
        """What `host.once` kept under this key, if it has run. Its calls then count as asked."""
        mark = digest("once", key)
        if earlier := self.replay.take(mark):
            self._kept[key] = earlier.response
            for covered in earlier.request["covers"]:
                self.replay.excuse(covered)
        self._once_began[key] = len(self.asked)
        return self._kept.get(key)

    async def keep(self, key: str, value: Any) -> Any:
        async def act(call: Call) -> None:
            call.response = self._kept[key] = {"value": self.redact(value)}

        covers = self.asked[self._once_began.get(key, len(self.asked)) :]
        kept = await self.ask("once", {"key": key, "covers": covers}, act, key)
        await self.flush()
        return kept.response

    async def expand(self, *texts: str) -> list[str]:
        """Fill in `${NAME}` as the sandbox would: with a variable, or a secret's placeholder."""
        agent = await self.ledger.look_up(get, Agent, self.run.agent_id)
        known = Grants.model_validate(agent.grants).environment(agent.id)

        def value(found: re.Match[str]) -> str:
            if (text := known.get(found[1], found[2])) is None:
                raise Refused(f"an MCP server needs {found[1]}: see `graft agents {agent.name}`")
            return text

        return [REFERENCE.sub(value, text) for text in texts]

    def _note_child(self, call: Call, session: Session, child: Run) -> None:
        call.route = {**(call.route or {}), "run": child.id}
        runs.prepare(session, self.run, call, Effect.DELEGATED)

    async def _recall(self, call: Call) -> Call:
        if call.kind in ("agent", "step"):
            await suspicion.inherit(self, call)
        if call.effect == Effect.DELEGATED and call.usage is None:
            call.error, call.epoch = None, self.epoch  # it was only cut short
            return await self._perform(call, self._await_child)
        return await super()._recall(call)

    async def _await_child(self, call: Call) -> None:
        assert call.route
        name, child = call.request["name"], await self.follow(call.route["run"])
        if child.status in UNENDED:
            self.wait(Hold("agent", name, {}, None))
        call.usage, call.response = child.usage, child.output
        if child.suspicion not in (None, self.suspicion):  # its answer may be a stranger's words
            call.route = call.route | {"suspicion": f"it called {name}, where {child.suspicion}"}
            await suspicion.inherit(self, call)
        if child.status != RunStatus.SUCCEEDED:
            raise Unavailable("agent", f"{name} {child.status} in {child.id}: {child.error}")
