"""Maps the history that a chat client sends each time to one of an agent's threads."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from fastapi import Request
from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.door.chat import Message
from grafthost.errors import GraftError, NotFound
from grafthost.ledger import exchanges
from grafthost.ledger.database import add
from grafthost.ledger.runs import ACTIVE, UNENDED
from grafthost.ledger.tables import Agent, Exchange, Run, now
from grafthost.triggers.payloads import paragraphs
from grafthost.web.access import caller_of, host_of
from grafthost.web.protocols import calling

SOURCE = "v1"
GO_ON = "continue"
RETRIES_END = timedelta(minutes=1)  # after the run does


class _Taken(Exception):
    """Another request has just gone on from the same answer."""


@dataclass
class Conversation:
    request: Request
    agent: Agent
    messages: list[Message]
    person: Any  # whom the client says that it speaks for
    previous: str | None  # the exchange that it names in place of a history

    def __post_init__(self) -> None:
        self._ledger = host_of(self.request).ledger
        *earlier, last = self.messages
        if last.role != "user":
            raise GraftError("an agent answers a user: the last message must have that role")
        if isinstance(last.content, list) and any(each.type != "text" for each in last.content):
            raise GraftError(calling.TEXT_ONLY)
        self._text = _text(last)
        self._earlier = [{"role": each.role, "content": _text(each).strip()} for each in earlier]
        self._history = [*self._earlier, {"role": "user", "content": self._text.strip()}]
        self._is_first = not (self.previous or any(each.role == "assistant" for each in earlier))
        self._key = self.request.headers.get("idempotency-key") or None

    async def open(self) -> Exchange:
        """Start the run that answers the last message, unless this request already has one."""
        asked = digest(self._digest(self._history), self._key)
        if (seen := await self._ledger.read(exchanges.newest, asked)) and self._repeats(*seen):
            return seen[0]
        before = await self._before()
        if before and before[0].left_at is not None and self._text.strip(" \n.`").lower() == GO_ON:
            if seen and seen[0].run_id == before[0].run_id:
                return seen[0]
            rest = Exchange(run_id=before[0].run_id, asked=asked, begins=before[0].left_at)
            return await self._ledger.write(add, rest)
        try:
            return await self._start(before, asked)
        except _Taken:
            return await self.open()

    async def close(self, exchange: Exchange, said: str, run: Run) -> None:
        answered = self._digest([*self._history, {"role": "assistant", "content": said.strip()}])
        left_at = len(run.emitted) if run.status in UNENDED else None
        await self._ledger.write(exchanges.conclude, exchange.id, answered, left_at)

    def _repeats(self, exchange: Exchange, run: Run) -> bool:
        """The same words alone are not enough: people do say the same thing twice."""
        is_held = run.status in UNENDED and run.status not in ACTIVE
        may_be_anyone = self._is_first and not self.person
        if self._key or (is_held and not exchange.is_claimed and not may_be_anyone):
            return True
        # The clients of both OpenAI and Anthropic count their tries.
        is_retry = self.request.headers.get("x-stainless-retry-count", "0") != "0"
        return is_retry and now() - (run.finished_at or now()) < RETRIES_END

    async def _before(self) -> tuple[Exchange, Run] | None:
        if self._is_first:
            return None
        if self.previous is None:
            return await self._ledger.read(_answered, self._digest(self._earlier))
        found = await self._ledger.look_up(exchanges.with_run, self.previous)
        own = calling.own_thread(self.request, SOURCE, "")
        run = found[1] if found else None
        if run and run.agent_id == self.agent.id and run.event["thread"].startswith(own):
            return found
        raise NotFound(f"previous_response_id names no answer of {self.agent.name} to this caller")

    async def _start(self, before: tuple[Exchange, Run] | None, asked: str) -> Exchange:
        """A history that no thread holds gets a new one, and the agent is told what it missed."""
        exchange, claimed = Exchange(run_id="", asked=asked), None
        if before and (self.previous or not before[0].is_claimed):
            thread, unseen = before[1].event["thread"], []
            claimed = None if self.previous else before[0].id
        else:
            thread = calling.own_thread(self.request, SOURCE, secrets.token_hex(12))
            unseen = [each for each in self._earlier if each["content"]]

        def note(session: Session, run: Run) -> None:
            """With the run, so that a request that is refused leaves the thread to its retry."""
            if claimed:
                found = exchanges.claim(session, self._digest(self._earlier))
                if not found or found[0].id != claimed:
                    raise _Taken
            session.flush()  # the run first, as the exchange refers to it
            exchange.run_id = run.id
            add(session, exchange)

        await calling.submit(
            self.request,
            self.agent,
            SOURCE,
            [asked] if self._key else None,
            note,
            text=self._text,
            thread=thread,
            payload={"history": unseen} if unseen else None,
        )
        return exchange

    def _digest(self, history: list[dict[str, str]]) -> str:
        caller = caller_of(self.request).name
        return digest(self.agent.id, caller, self.person, self.previous, history)


def _answered(session: Session, history: str) -> tuple[Exchange, Run] | None:
    """The one that `claim` would take, or else one that is taken."""
    query = select(Exchange, Run).join(Run).where(Exchange.answered == history)
    order = col(Exchange.is_claimed), col(Exchange.id).desc()
    return session.exec(query.order_by(*order).limit(1)).first()


def _text(message: Message) -> str:
    if isinstance(message.content, list):
        return paragraphs(*(part.text or "" for part in message.content))
    return message.content or ""
