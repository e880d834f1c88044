"""The few points at which the host says what happened, for its log, metrics and traces."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime

from grafthost.common.outages import OUTAGES
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Call, Repair, RepairStatus, Run, RunStatus, now
from grafthost.secrets import Secrets
from grafthost.settings import Settings
from grafthost.signals import courier, logbook, logs, metrics, traces

GRACE_SECONDS = 2
log = logging.getLogger(__name__)


class Signals:
    def __init__(
        self, ledger: Ledger, secrets: Secrets, settings: Settings, *, serving: bool
    ) -> None:
        logs.keep_out(secrets.redact)
        is_traced = traces.is_wanted(settings.traces)
        self.traces = traces.Traces(ledger, secrets, settings.traces) if is_traced else None
        self.logbook = logbook.Logbook(ledger)
        self.courier = courier.Courier(ledger, secrets, settings)
        self._ledger = ledger
        self._settings = settings
        self._serving = serving
        self._began: dict[str, datetime] = {}
        self._stopped: dict[str, Run] = {}
        logging.getLogger().addHandler(self.logbook)

    @contextmanager
    def running(self, run: Run) -> Iterator[None]:
        """Around each start of a run, from before its agent is loaded."""
        self._began[run.id] = now()
        try:
            with logs.about(run.team, run.agent, run.id):
                self._tell(logging.DEBUG, f"started, for an event from {run.event['source']}")
                yield
        finally:
            began = self._began.pop(run.id)
            if stopped := self._stopped.pop(run.id, None):
                self._report(stopped, began)

    def stopped(self, run: Run) -> None:
        """It has ended, or waits, and the ledger says so."""
        if run.id in self._began:  # one that was aborted has yet to journal its last calls
            self._stopped[run.id] = run
        else:
            self._report(run, None)

    def served(self, team: str, headers: Mapping[str, str], call: Call) -> None:
        """A call from outside, which belongs to no run."""
        if self.traces:
            self.traces.add_call(call, team, **traces.lineage_in(headers))

    async def repairing(self, work: Callable[[str], Awaitable[None]], id: str) -> None:
        repair, began = await self._ledger.look_up(get, Repair, id), now()
        with logs.about(repair.team, repair.agent, id):
            self._tell(logging.INFO, "a repair has started")
            await work(id)
        repair = await self._ledger.look_up(get, Repair, id)
        if repair.status != RepairStatus.WORKING:
            metrics.count_repair(repair)
            if self.traces:
                self.traces.add_repair(repair, began)

    async def forget_old(self) -> None:
        await self._ledger.write(logbook.forget_old, self._settings.logs)
        await self._ledger.write(courier.forget_old)

    async def close(self) -> None:
        await self.courier.close(GRACE_SECONDS)
        if self.traces:
            await self.traces.close(GRACE_SECONDS)
        logging.getLogger().removeHandler(self.logbook)
        with suppress(*OUTAGES):
            await self.logbook.store()

    def _report(self, run: Run, began: datetime | None) -> None:
        metrics.count_run(run)
        with logs.about(run.team, run.agent, run.id):
            if run.log:
                self._tell(logging.DEBUG, f"printed:\n{run.log}")
            for refusal in run.refusals:
                self._tell(logging.WARNING, f"refused: {refusal}")
            took = f" after {(now() - began).total_seconds():.2f} s" if began else ""
            why = f": {run.error}" if run.error else ""
            has_failed = run.status in (RunStatus.FAILED, RunStatus.PARKED, RunStatus.UNCERTAIN)
            self._tell(logging.WARNING if has_failed else logging.INFO, f"{run.status}{took}{why}")
        if self.traces:
            self.traces.add_run(run, began)

    def _tell(self, level: int, message: str) -> None:
        """`graft logs` shows it at any level. A command has its own way to show its run."""
        record = log.makeRecord(log.name, level, "", 0, message, (), None)
        (log if self._serving and log.isEnabledFor(level) else self.logbook).handle(record)
