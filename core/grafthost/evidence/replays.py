"""Runs past events again on other code, with every answer taken from their journals."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NoReturn

from pydantic import BaseModel

from grafthost.door.dry_visit import DryVisit
from grafthost.door.models import Models
from grafthost.door.outside import Outside
from grafthost.door.replay import Replay
from grafthost.door.run_visit import Defect
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Run, RunStatus
from grafthost.repos.builds import Build
from grafthost.repos.needs import mcp_servers
from grafthost.runtime.worker import Worker
from grafthost.settings.policy import Policy

SECONDS = 60
SHOWN_CHARACTERS = 500


class Replayed(BaseModel):
    run: str
    is_the_failure: bool = False
    # `completed` is for a run that had no result to compare with.
    verdict: Literal["same", "changed", "completed", "failed", "inconclusive"]
    details: list[str] = []
    defect: Defect | None = None


class Replayer:
    def __init__(self, ledger: Ledger, models: Models, outside: Outside) -> None:
        self._ledger = ledger
        self._models = models
        self._outside = outside

    async def replay(self, worker: Worker, build: Build, runs: Sequence[Run]) -> list[Replayed]:
        return [await self._replay(worker, build, run) for run in runs]

    async def _replay(self, worker: Worker, build: Build, run: Run) -> Replayed:
        agent = Agent(id=run.agent_id, name=run.agent, team=run.team, url="")
        visit = DryVisit(
            ledger=self._ledger,
            models=self._models,
            outside=self._outside,
            owner=run.id,
            epoch=0,
            run=run,
            team=run.team,
            agent=agent,
            policy=Policy(),
            replay=Replay(
                *[await self._ledger.read(part, run.id) for part in (journal.calls, journal.sent)]
            ),
            mcp_servers=mcp_servers(build),
            delegate=never,
            follow=never,
        )
        try:
            outcome = await worker.do(
                {"job": "run", "event": {"id": run.id, **run.event}}, SECONDS, visit
            )
        finally:
            await visit.end()
        if defect := visit.defect:
            return Replayed(run=run.id, verdict="failed", details=[defect.summary], defect=defect)
        if visit.hold:
            lacks = f"it now asks for what the journal lacks: {visit.hold.summary}"
            return Replayed(run=run.id, verdict="inconclusive", details=[lacks])
        if outcome.error:
            return Replayed(run=run.id, verdict="failed", details=[outcome.error.message])
        changes = [
            f"it no longer sends {journal.receipt(call)}"
            for call in visit.replay.unaccounted_effects()
        ]
        if run.status != RunStatus.SUCCEEDED:
            return Replayed(
                run=run.id,
                verdict="completed",
                details=[f"output: {_show(outcome.output)}", *changes],
            )
        if outcome.output != run.output:
            changes += [f"output was: {_show(run.output)}", f"output is: {_show(outcome.output)}"]
        return Replayed(run=run.id, verdict="changed" if changes else "same", details=changes)


async def never(*_: Any) -> NoReturn:
    raise AssertionError("a dry visit starts nothing")


def _show(output: Any) -> str:
    text = json.dumps(output, ensure_ascii=False)
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"
