"""What an operator does to agents: add them, try them, check them and remove them."""

from collections.abc import Callable, Collection
from contextlib import suppress

from pydantic import BaseModel
from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.common.formats import suggest
from grafthost.common.stages import Stopwatches
from grafthost.errors import Conflict, Unavailable
from grafthost.evidence.examiner import Examiner, Tested
from grafthost.flow import Flow
from grafthost.grants import Grants, Requests
from grafthost.graphs.graph import Workflow
from grafthost.ledger import agents, runs, secrets
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Run, RunStatus
from grafthost.repair import records
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.sources import Pin, Source
from grafthost.runtime.provisions import provisions_for
from grafthost.secrets import not_set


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
        builder: Builder,
        examiner: Examiner,
        flow: Flow,
        workers: Collection[str],
    ) -> None:
        self._workers = workers
        self._ledger = ledger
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


def down(session: Session, ids: list[str]) -> set[str]:
    """Those of these agents that have a problem, and no older commit that serves their events."""
    holds_events = select(Run.id).where(Run.status == RunStatus.PARKED, Run.agent_id == Agent.id)
    troubled = select(Agent, holds_events.exists()).where(
        col(Agent.id).in_(ids), col(Agent.problem).is_not(None)
    )
    return {agent.id for agent, holds in session.exec(troubled) if holds or not agent.last_good}
