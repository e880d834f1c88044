"""What an operator does to agents: add them, try them, check them and remove them."""

from collections.abc import Callable, Collection
from contextlib import suppress

from pydantic import BaseModel
from sqlmodel import Session, col, select

from grafthost.errors import Conflict, Unavailable
from grafthost.evidence.examiner import Examiner, Tested
from grafthost.flow import Flow
from grafthost.folders import digest
from grafthost.formats import suggest
from grafthost.grants import Grants, Requests
from grafthost.graphs.graph import Workflow
from grafthost.ledger import agents, audit, journal, runs, secrets
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable, Work
from grafthost.ledger.tables import Agent, Repair, Run, RunStatus
from grafthost.provisions import provisions_for
from grafthost.repair import records
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.registered import source_of
from grafthost.repos.sources import Pin, Source
from grafthost.secrets import not_set
from grafthost.stages import Stopwatches
from grafthost.triggers.events import Event


class Checked(BaseModel):
    ok: bool
    commit: str
    failure: Failure | None = None
    tests: Tested | None = None
    notes: list[str] = []


class Fleet:
    def __init__(
        self,
        ledger: Ledger,
        durable: Durable,
        builder: Builder,
        examiner: Examiner,
        flow: Flow,
        workers: Collection[str],
    ) -> None:
        self._workers = workers
        self._ledger = ledger
        self._durable = durable
        self._builder = builder
        self._examiner = examiner
        self._flow = flow
        self.adding: Stopwatches[tuple[str, str]] = Stopwatches()  # by team and name

    async def vet(self, source: Source) -> None:
        """A repo that is broken or still empty may be registered. One that is not there may not."""
        try:
            await self._builder.git.resolve(source)
        except Unavailable as error:
            if error.kind != "empty":
                raise

    async def add(self, name: str, source: Source) -> Agent:
        with self.adding.timing((source.team, name)):
            await self.vet(source)
            agent = await self._ledger.write(agents.register, Agent(name=name, **dict(source)))
            await self._flow.recheck(agent)
        return await self._ledger.read(get, Agent, agent.id)

    async def guest(self, source: Source) -> Agent:
        """Stands for a repo that is only being tried."""
        name = f"{source.short_name}~{digest(dict(source))[:8]}"
        return await self._ledger.write(
            agents.register, Agent(name=name, registered=False, **dict(source))
        )

    async def check(self, source: Source, pin: Pin | None = None) -> Checked:
        pin = pin or await self._builder.git.resolve(source)
        provisions = provisions_for(await self.guest(source))
        try:
            build = await self._builder.as_pinned([pin])
            if build.offers_only_a_skill:
                build = await self._builder.assemble(source, build.pins, as_skill=True)
            report = await self._examiner.load(build, provisions=provisions)
            tests = Tested.of(await self._examiner.test(build, source, provisions=provisions))
        except Broken as error:
            return Checked(ok=False, commit=pin.commit, failure=error.failure)
        unknown = await self._unknown_to(build.workflow, source.team) if build.workflow else []
        return Checked(
            ok=tests.ok and not (report.needs_attention or unknown),
            commit=pin.commit,
            tests=tests,
            notes=[*unknown, *report.notes],
        )

    async def _unknown_to(self, workflow: Workflow, team: str) -> list[str]:
        registered = [each.name for each in await self._ledger.read(agents.listed, team)]
        return [
            f"the workflow names the unknown {kind} {name!r}; {suggest(name, known)}"
            for kind, known in (("agent", registered), ("worker", self._workers))
            for name in workflow.named(kind)
            if name not in known
        ]

    async def why_no_push(self, source: Source) -> str | None:
        try:
            return await self._builder.git.why_no_push(await self._builder.git.resolve(source))
        except Unavailable as error:
            return str(error)

    async def grant(self, agent: Agent, more: Grants) -> Agent:
        stored = await self._ledger.read(secrets.names, agent.team)
        if missing := [name for name in more.secrets if name not in stored]:
            raise not_set(agent.team, missing[0])
        for name in more.agents:
            await self._ledger.read(agents.named, name, agent.team)
        return await self._change_grants(agent, lambda grants: grants.plus(more))

    async def revoke(self, agent: Agent, names: Requests) -> Agent:
        return await self._change_grants(agent, lambda grants: grants.minus(names))

    async def _change_grants(self, agent: Agent, change: Callable[[Grants], Grants]) -> Agent:
        agent = await self._ledger.write(
            agents.change_grants,
            agent.id,
            lambda old: change(Grants.model_validate(old)).model_dump(),
        )
        if agent.problem:  # what it lacked may be why it did not load
            await self._flow.recheck(agent)
        return await self._ledger.read(get, Agent, agent.id)

    async def remove(self, agent: Agent) -> None:
        """Its past runs stay in the ledger, and its data folder on disk."""
        reason = "the agent was removed"
        await self._ledger.write(agents.remove, agent.id)
        await self._ledger.write(records.abandon, agent.id, reason)
        for id in await self._ledger.read(runs.unended, agent.id):
            with suppress(Conflict):  # it has just ended
                await self._flow.abort(id, reason)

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


def down(session: Session, ids: list[str]) -> set[str]:
    """Those of these agents that have a problem, and no older commit that serves their events."""
    holds_events = select(Run.id).where(Run.status == RunStatus.PARKED, Run.agent_id == Agent.id)
    troubled = select(Agent, holds_events.exists()).where(
        col(Agent.id).in_(ids), col(Agent.problem).is_not(None)
    )
    return {agent.id for agent, holds in session.exec(troubled) if holds or not agent.last_good}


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
