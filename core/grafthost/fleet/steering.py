"""An operator's hand on what runs: pausing an agent, pinning it, and forking a run."""

from typing import Any

from sqlmodel import Session

from grafthost.errors import Conflict, GraftError, Refused, Unavailable
from grafthost.flow import Flow
from grafthost.goals import shapes
from grafthost.health import Health
from grafthost.ledger import agents, audit, journal, runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.durable import Durable
from grafthost.ledger.tables import Agent, Delivery, Run
from grafthost.repair import records
from grafthost.repos.builds import Build, Builder
from grafthost.repos.failures import Broken
from grafthost.repos.registered import last_good, source_of
from grafthost.repos.sources import Pin, Release


class Steering:
    def __init__(
        self, ledger: Ledger, durable: Durable, builder: Builder, health: Health, flow: Flow
    ) -> None:
        self._ledger = ledger
        self._durable = durable
        self._builder = builder
        self._health = health
        self._flow = flow

    async def pause(self, agent: Agent, is_paused: bool) -> Agent:
        """Its events are still stored, and run when it is resumed."""
        action = "agent.paused" if is_paused else "agent.resumed"
        agent = await self._ledger.write(_change, agent, action, is_paused=is_paused)
        if not is_paused:
            await self._durable.resume(agent.id)
        return agent

    async def pin(self, agent: Agent, ref: str | None) -> Agent:
        """Serve this commit, or else the last good one, whatever is pushed."""
        release = await self._release_at(agent, ref) if ref else last_good(agent)
        if release is None:
            raise Conflict(f"no commit of {agent.name} has loaded yet, so name one")
        described = release.model_dump(mode="json")
        packs = await self._builder.git.packs(*release.pins)

        def change(session: Session) -> tuple[Agent, list[Run]]:
            pinned = _change(session, agent, "agent.pinned", pinned=described)
            pinned.last_good, pinned.proven = described, True
            agents.keep_snapshots(session, agent.id, packs)
            return pinned, runs.unpark(session, agent.id, described["pins"])

        agent, unparked = await self._ledger.write(change)
        await self._flow.start(unparked)
        return agent

    async def unpin(self, agent: Agent) -> Agent:
        return await self._ledger.write(_change, agent, "agent.unpinned", pinned=None)

    async def fork(self, run: Run, step: int, ref: str | None, model: str | None) -> Run:
        """The same event again, with the steps before this one answered from the journal."""
        runs.refuse_a_step(run)
        if run.status in runs.ACTIVE:
            raise Conflict(f"{run.id} is still {run.status}")
        agent = await self._ledger.read(get, Agent, run.agent_id)
        event, release = run.event, run.release
        if ref and not agent.registered and event["source"] == shapes.SOURCE:
            await self._resolve(agent, ref)  # its repo may be no agent, and a goal pins its own
            event, release = event | {"payload": event["payload"] | {"ref": ref}}, None
        elif ref:
            release = (await self._release_at(agent, ref)).model_dump(mode="json")
        fork = Run(
            **run.model_dump(include={"agent_id", "agent", "team"}),
            event=event,
            forked_from=run.id,
            release=release,
            model=model or run.model,
            suspicion=run.suspicion or f"it is a fork of {run.id}, which may have sent the same",
        )

        def store(session: Session) -> None:
            steps = journal.calls(session, run.id)
            if step > len(steps) + 1:
                raise GraftError(f"{run.id} has {len(steps)} steps; see `graft inspect {run.id}`")
            # A graph's steps are taken anew, as its plan or its commit may now be another.
            kept = [each for each in steps[: step - 1] if each.kind != "step"]
            session.add_all([fork, *journal.copies(kept, fork.id)])
            audit.record(session, "run.forked", run.id, team=run.team, fork=fork.id, ref=ref)

        await self._ledger.write(store)
        await self._flow.start([fork])
        return fork

    async def build_at(self, agent: Agent, ref: str) -> Build:
        pin = await self._resolve(agent, ref)
        return await self._builder.assemble(pin.source, [pin])

    async def _resolve(self, agent: Agent, ref: str) -> Pin:
        source = source_of(agent)
        found = await self._builder.git.resolve(source.model_copy(update={"ref": ref}))
        proposals = await self._ledger.read(records.earlier, agent.id, agent.url)
        its = [approval for approval, patch, _ in proposals if patch.commit == found.commit]
        if its and all(approval.delivery != Delivery.DONE for approval in its):
            raise Refused(f"{found} is a patch that was not published: see {its[0].id}")
        return found.model_copy(update={"source": source})

    async def _release_at(self, agent: Agent, ref: str) -> Release:
        try:
            build = await self.build_at(agent, ref)
            return (await self._health.load(agent, Release(pins=build.pins))).release
        except Broken as error:
            raise Unavailable(error.kind, str(error)) from None


def _change(session: Session, /, agent: Agent, action: str, **values: Any) -> Agent:
    agent = get(session, Agent, agent.id, lock=True).sqlmodel_update(values)
    commit = agent.pinned and Release.model_validate(agent.pinned).commit
    audit.record(session, action, agent.name, team=agent.team, pinned=commit)
    return agent
