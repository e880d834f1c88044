"""Takes word of runs to their conversations and URLs. Every host may do so at once."""

import asyncio
import logging
from datetime import timedelta
from typing import Any

from grafthost.common.concurrency import Background
from grafthost.common.outages import OUTAGES
from grafthost.errors import Conflict, GraftError, NotFound, Refused
from grafthost.hooks.endpoints import Endpoints, Opened
from grafthost.hooks.registry import destination
from grafthost.ledger import replies
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Run, now
from grafthost.ledger.tables.hooks import Outgoing
from grafthost.secrets import Secrets
from grafthost.signals import webhooks
from grafthost.signals.courier import CLAIM, RETRY_SECONDS
from grafthost.triggers.source import Reply, TryLater

AT_ONCE = 32
SECONDS = 90
GRACE_SECONDS = 2
MOST_ATTEMPTS = 30  # of one that is told again and again to try later
log = logging.getLogger(__name__)


class Outbox:
    def __init__(
        self, ledger: Ledger, secrets: Secrets, endpoints: Endpoints, private_hosts: list[str]
    ) -> None:
        self._ledger = ledger
        self._secrets = secrets
        self._endpoints = endpoints
        self._private_hosts = private_hosts
        self._free = AT_ONCE
        self._background = Background()

    async def send_due(self) -> None:
        if self._free and await self._ledger.look_up(replies.is_any_due):
            for each in await self._ledger.write(replies.claim, self._free, now() + CLAIM):
                self._free -= 1
                self._background.start(self._attempt(each))

    async def forget_old(self) -> None:
        await self._ledger.write(replies.forget_old)

    async def close(self) -> None:
        await self._background.finish(GRACE_SECONDS)

    async def _attempt(self, outgoing: Outgoing) -> None:
        error, pause = None, None
        try:
            async with asyncio.timeout(SECONDS):
                await self._send(outgoing)
        except OUTAGES:
            raise  # its claim lapses
        except Exception as fault:  # a source may be a plugin
            if not isinstance(fault, GraftError | TimeoutError):
                log.exception("the reply %s met a fault in the host", outgoing.id)
            said = str(fault) if isinstance(fault, GraftError) else type(fault).__name__
            error, pause = self._secrets.redact(said), _pause(outgoing, fault)
            log.warning("a reply of %s was not sent: %s", outgoing.hook_id, error)
        finally:
            self._free += 1
        due_at = None if pause is None else now() + timedelta(seconds=pause)
        await self._ledger.write(replies.save, outgoing, error=error, due_at=due_at)

    async def _send(self, outgoing: Outgoing) -> None:
        hook = await self._endpoints.find(outgoing.hook_id)
        run = await self._ledger.look_up(get, Run, outgoing.run_id) if outgoing.run_id else None
        if outgoing.to is None:
            assert run
            return await self._post(hook, outgoing, run)

        async def save() -> None:
            if not await self._ledger.write(replies.save, outgoing):
                raise Conflict("another host has taken this reply over")

        reply = Reply(outgoing.id, run, outgoing.to, outgoing.progress, outgoing.run_status, save)
        return await hook.source.reply(reply, hook.endpoint)

    async def _post(self, hook: Opened, outgoing: Outgoing, run: Run) -> None:
        if not hook.terms.results:
            raise NotFound("the hook no longer has `results`")
        url, secret = await destination(hook.terms.results, hook.endpoint)
        await webhooks.post(outgoing.id, _result(outgoing, run), url, secret, self._private_hosts)


def _pause(outgoing: Outgoing, fault: Exception) -> float | None:
    """A URL that is refused is tried again, as the operator can yet allow it."""
    if isinstance(fault, TryLater):
        return min(fault.seconds, RETRY_SECONDS[-1]) if outgoing.attempts < MOST_ATTEMPTS else None
    is_final = isinstance(fault, NotFound) or (
        isinstance(fault, Refused) and outgoing.to is not None
    )
    if is_final or outgoing.attempts > len(RETRY_SECONDS):
        return None
    return RETRY_SECONDS[outgoing.attempts - 1]


def _result(outgoing: Outgoing, run: Run) -> dict[str, Any]:
    """`bot` keeps a result that is posted to a hook from starting a loop."""
    fields = run.model_dump(
        mode="json", include={"id", "agent", "team", "output", "error", "usage"}
    )
    event = {name: run.event.get(name) for name in ("source", "type", "thread")}
    return {
        "type": f"run.{outgoing.run_status}",
        "timestamp": outgoing.created_at.isoformat(),
        "bot": True,
        "data": fields | {"status": outgoing.run_status, "hook": outgoing.hook_id, "event": event},
    }
