"""Traces a run each time that it stops, from its rows and away from its path."""

import asyncio
import logging
import os
import re
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from sqlmodel import Session, col, delete, select

from grafthost.common.concurrency import Background
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Call, Effect, Repair, Run, now
from grafthost.ledger.tables.signals import TraceMark
from grafthost.secrets import Secrets
from grafthost.secrets.inference import found_in
from grafthost.settings.signals import TraceSettings
from grafthost.signals import spans
from grafthost.signals.call_spans import of_call

MAX_BACKLOG = 1000
log = logging.getLogger(__name__)


def lineage_in(headers: Mapping[str, str]) -> dict[str, Any]:
    """What a run keeps of its event's request, so as to join the sender's trace."""
    given = headers.get("traceparent", "")
    return {"traceparent": given} if re.fullmatch("[0-9a-f-]{55,255}", given) else {}


def is_wanted(settings: TraceSettings) -> bool:
    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    if variable("SDK_DISABLED") == "true" or variable("TRACES_EXPORTER") == "none":
        return False
    standard = variable("EXPORTER_OTLP_TRACES_ENDPOINT") or variable("EXPORTER_OTLP_ENDPOINT")
    return bool(settings.endpoint or standard)


class Traces:
    def __init__(self, ledger: Ledger, secrets: Secrets, settings: TraceSettings) -> None:
        from grafthost.signals.otlp import Exporter

        for value in found_in(_standard_headers()):  # the SDK logs one that it cannot read
            secrets.remember(value)
        self._ledger = ledger
        self._exporter = Exporter(settings, secrets.redact)
        self._backlog: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue(MAX_BACKLOG)
        self._background = Background()
        self._background.start(self._work())

    def add_run(self, run: Run, began: datetime | None) -> None:
        self._put(partial(self._trace_run, run, began, now()))

    def add_repair(self, repair: Repair, began: datetime) -> None:
        self._put(partial(self._trace_repair, repair, began, now()))

    def add_call(self, call: Call, team: str, traceparent: str | None = None) -> None:
        """One that no run made."""
        span = of_call(call, None)
        span.attributes["graft.team"] = team
        self._put(partial(self._export, team, call.id, traceparent, [span]))

    async def close(self, grace: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._backlog.join(), grace)
        await self._background.finish()
        # The SDK would try a collector that is down for far longer.
        closing = threading.Thread(target=self._exporter.close, daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, grace)

    def _put(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            self._backlog.put_nowait(job)
        except asyncio.QueueFull:
            log.warning("a trace was dropped, as %d are waiting to be made", MAX_BACKLOG)

    async def _work(self) -> None:
        while True:
            job = await self._backlog.get()
            try:
                await job()
            except Exception:
                log.exception("a trace could not be made")
            self._backlog.task_done()

    async def _trace_run(self, run: Run, began: datetime | None, stopped: datetime) -> None:
        calls, mark, traceparent = await self._ledger.read(_rows, run)
        is_open, traced = run.status in UNENDED, set(mark.calls if mark else ())
        new = [
            call
            for call in calls
            if call.id not in traced
            and call.created_at <= stopped  # or it is the next attempt's
            and not (is_open and call.effect == Effect.HELD)
        ]
        if is_open:
            ids = [*traced, *(call.id for call in new)]
            moved = TraceMark(run_id=run.id, status=run.status, stopped_at=stopped, calls=ids)
            await self._ledger.write(lambda session: session.merge(moved))
        elif mark:
            await self._ledger.write(_forget, run.id)
        invocation, *others = spans.of_run(run, began, stopped, mark)
        inside = [of_call(call, invocation.id) for call in new]
        for call, span in zip(new, inside, strict=True):
            if mark and call.created_at <= mark.stopped_at:  # it was held, and sent just now
                span.start, span.end = invocation.start, invocation.start + (span.end - span.start)
            elif call.effect == Effect.DELEGATED and call.usage is None:  # its agent goes on
                span.end = stopped
        await self._export(
            run.team, run.root_id or run.id, traceparent, [invocation, *others, *inside]
        )

    async def _trace_repair(self, repair: Repair, began: datetime, stopped: datetime) -> None:
        top = spans.of_repair(repair, began, stopped)
        calls = await self._ledger.read(journal.calls, repair.id)
        inside = [of_call(call, top.id) for call in calls if call.epoch == repair.attempt]
        await self._export(repair.team, repair.id, None, [top, *inside])

    async def _export(
        self, team: str, owner: str, traceparent: str | None, made: list[spans.Span]
    ) -> None:
        await asyncio.to_thread(self._exporter.export, team, owner, traceparent, made)


def _standard_headers() -> list[dict[str, str]]:
    given = (os.environ.get(f"OTEL_EXPORTER_OTLP_{each}HEADERS", "") for each in ("", "TRACES_"))
    return [dict([header.strip().partition("=")[::2]]) for header in ",".join(given).split(",")]


def _rows(session: Session, run: Run) -> tuple[list[Call], TraceMark | None, str | None]:
    traceparent = run.traceparent
    if run.root_id:
        traceparent = session.exec(select(Run.traceparent).where(Run.id == run.root_id)).first()
    return journal.calls(session, run.id), session.get(TraceMark, run.id), traceparent


def _forget(session: Session, run_id: str) -> None:
    session.exec(delete(TraceMark).where(col(TraceMark.run_id) == run_id))
