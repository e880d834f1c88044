"""A request to a hook: verified, stored, and only then acknowledged."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from grafthost.common.concurrency import Background
from grafthost.errors import GraftError, Unauthorized
from grafthost.health import Health
from grafthost.hooks import poller
from grafthost.hooks.endpoints import Opened
from grafthost.hooks.intake import Intake, Taken
from grafthost.hooks.refusals import Refusals
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import now
from grafthost.signals.traces import lineage_in
from grafthost.triggers.source import Answer, Incoming


class Reception:
    def __init__(self, ledger: Ledger, intake: Intake, refusals: Refusals, health: Health) -> None:
        self._ledger = ledger
        self._intake = intake
        self._refusals = refusals
        self._health = health
        self._afterwards = Background()

    async def receive(self, hook: Opened, request: Incoming) -> tuple[Taken, Answer | None]:
        try:
            await self._verify(hook, request)
            return await self._receive(hook, request)
        except GraftError as error:
            if isinstance(error, Unauthorized):
                error.status = hook.source.refusal_status
            self._refusals.note(hook, "refused", str(error))
            raise

    async def close(self) -> None:
        await self._afterwards.finish()

    async def _verify(self, hook: Opened, request: Incoming) -> None:
        row = hook.row
        hook.require_secret()
        try:
            await hook.source.verify(request, hook.endpoint)
        except Unauthorized:
            if not (row.sealed_previous and row.previous_until and row.previous_until > now()):
                raise
            older = replace(hook.endpoint, secret=self._ledger.vault.open(row.sealed_previous))
            await hook.source.verify(request, older)

    async def _receive(self, hook: Opened, request: Incoming) -> tuple[Taken, Answer | None]:
        delivery = await hook.source.receive(request, hook.endpoint)
        pushes = [each.pushed for each in delivery.happenings if each.pushed is not None]
        for urls in pushes:
            self._health.expect_push(hook.agent, urls)
        taken = await self._intake.take(
            hook, delivery.happenings, delivery.skipped, **lineage_in(request.headers)
        )
        if delivery.has_news:
            await self._ledger.write(poller.hasten, hook.row.id)
        for urls in pushes:
            self._afterwards.start(self._health.prepare_push(hook.agent, urls))
        if delivery.afterwards:
            self._afterwards.start(self._follow_up(hook, delivery.afterwards))
        is_skipped = delivery.happenings and not taken.runs
        return taken, (delivery.answer_if_skipped if is_skipped else None) or delivery.answer

    async def _follow_up(self, hook: Opened, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except GraftError as error:
            self._refusals.note(hook, "failed", str(error))
