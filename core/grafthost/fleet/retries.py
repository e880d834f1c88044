"""A person's call for another try, of a run or of a repair."""

from sqlmodel import Session

from grafthost.errors import Conflict
from grafthost.flow import Flow
from grafthost.ledger import audit, journal, runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, Repair, Run, RunStatus
from grafthost.repair import records
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Failure
from grafthost.repos.registered import source_of
from grafthost.triggers.events import Event


class Retries:
    def __init__(self, ledger: Ledger, durable: Durable, builder: Builder, flow: Flow) -> None:
        self._ledger = ledger
        self._durable = durable
        self._builder = builder
        self._flow = flow

    async def retry_run(self, id: str, repeat_writes: bool) -> Run:
        """A parked run goes again. An ended run's event starts a new one."""
        run = await self._ledger.read(get, Run, id)
        agent = await self._ledger.read(get, Agent, run.agent_id)
        runs.refuse_a_step(run)
        if run.status in (*runs.ACTIVE, *runs.HELD):
            raise Conflict(f"{id} is still {run.status}")
        if run.status != RunStatus.PARKED:
            if not repeat_writes and (sent := await self._ledger.read(journal.receipts, id)):
                raise Conflict(
                    f"it would repeat {'; '.join(sent)}. If it should, add --repeat-writes"
                )

            def note(session: Session, again: Run) -> None:
                audit.record(
                    session,
                    "run.retry",
                    id,
                    team=run.team,
                    run=again.id,
                    repeat_writes=repeat_writes,
                )

            event = Event.model_validate(run.event)
            return await self._flow.submit(agent, event, note=note, suspicion=run.suspicion)
        await self._flow.start(await self._ledger.write(_requeue, id))
        return await self._ledger.read(get, Run, id)

    async def retry_repair(self, id: str) -> Repair:
        repair = await self._ledger.write(_reopen, id)
        await self._durable.start(Work.of(repair))
        return repair

    async def request_repair(self, run_id: str) -> Repair:
        """For a failure that Graft would not take for a defect, but a reviewer does."""
        run = await self._ledger.read(get, Run, run_id)
        agent = await self._ledger.read(get, Agent, run.agent_id)
        if run.status != RunStatus.FAILED or not agent.registered or run.step:
            raise Conflict(f"{run_id} is not a failed run of a registered agent")
        pins = (await self._builder.assemble(source_of(agent))).pins
        packages = tuple((run.release or {}).get("packages", ()))
        failure = Failure(
            kind="run",
            message=run.error or "",
            traceback=run.log[-12_000:],
            run_id=run.id,
            origin=pins[0],
            pins=pins,
            packages=packages,
        )
        repair = await self._ledger.write(_open_repair, agent, failure)
        if repair is None:
            raise Conflict("this failure, or too many others, has had a repair: see `graft review`")
        await self._durable.start(Work.of(repair))
        return repair


def _requeue(session: Session, id: str) -> list[Run]:
    run = get(session, Run, id, lock=True)
    if run.status != RunStatus.PARKED:
        return []
    audit.record(session, "run.retry", id, team=run.team)
    return [runs.requeue(session, run)]


def _reopen(session: Session, id: str) -> Repair:
    repair = records.reopen(session, id)
    audit.record(session, "repair.retry", id, team=repair.team, agent=repair.agent)
    return repair


def _open_repair(session: Session, agent: Agent, failure: Failure) -> Repair | None:
    if repair := records.open_for(session, agent, failure, failure.message):
        audit.record(session, "repair.request", repair.id, team=agent.team, run=failure.run_id)
    return repair
