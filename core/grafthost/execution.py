"""One start of a run: its fork, and its time at the door."""

import math
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from grafthost.budgets.caps import Terms
from grafthost.cluster.data import DataFolders
from grafthost.door import suspicion
from grafthost.door.models import Models
from grafthost.door.outside import Outside
from grafthost.door.replay import Replay
from grafthost.door.run_visit import Delegate, RunVisit
from grafthost.errors import GraftError
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Run
from grafthost.live import Live
from grafthost.repos.builds import Build
from grafthost.repos.needs import marked_tools, mcp_servers
from grafthost.repos.options import Options
from grafthost.runtime.forks import Fault, Outcome
from grafthost.runtime.pool import Loaded
from grafthost.secrets.values import Redactor
from grafthost.settings import Settings


class Executor:
    conduct: Callable[[RunVisit, Build | None], Awaitable[Outcome]]

    def __init__(
        self,
        ledger: Ledger,
        models: Models,
        outside: Outside,
        live: Live,
        data: DataFolders,
        settings: Settings,
    ) -> None:
        self._ledger = ledger
        self._models = models
        self._outside = outside
        self._live = live
        self._data = data
        self._settings = settings
        self._limits = settings.limits

    async def execute(
        self,
        run: Run,
        agent: Agent,
        loaded: Loaded | None,
        delegate: Delegate,
        stand_in: Callable[..., RunVisit] | None = None,
    ) -> tuple[Outcome, RunVisit]:
        """Without a loaded agent, or with a workflow, the host conducts the run itself.

        An eval brings its own kind of visit, and a worker without the agent's data folder.
        """
        build = loaded.build if loaded else None
        options = build.options if build else Options()
        earlier = (
            await self._ledger.read(journal.calls, run.id)
            if run.epoch > 1 or run.forked_from
            else []
        )
        real = await self._outside.credentials.real(agent)
        visit = (stand_in or RunVisit)(
            ledger=self._ledger,
            models=self._models,
            outside=self._outside,
            owner=run.id,
            epoch=run.epoch,
            run=run,
            team=agent.team,
            agent=agent,
            policy=self._settings.policy_for(agent.team, agent.policy),
            thread=run.event["thread"],
            model_override=run.model,
            suspicion=run.suspicion,
            replay=Replay(
                earlier, await self._ledger.read(journal.sent, run.id) if earlier else ()
            ),
            terms=Terms(caller=run.parent_id, calls=options.model_calls),
            model=options.model,
            real_secrets=Redactor(real.values()),
            mcp_servers=mcp_servers(build) if build else {},
            marked_tools=marked_tools(build) if build else (),
            delegate=delegate,
            follow=self._live.wait,
            on_emit=lambda text: self._live.emit(run.id, text),
        )
        seconds = min(self._limits.run_seconds, options.timeout or math.inf)
        data: AbstractAsyncContextManager[list[str]]
        data = nullcontext([]) if stand_in else self._data.used(agent.id)
        async with data as notes:
            try:
                if halted := not run.step and await _halted(visit):
                    outcome = halted
                elif loaded and not loaded.build.workflow:
                    outcome = await loaded.run({"id": run.id, **run.event}, seconds, visit)
                else:
                    outcome = await self.conduct(visit, build)
            finally:
                await visit.end()
        run.notes = run.notes + notes
        if visit.outage:
            raise visit.outage
        # Each client wraps the door's refusal in an exception of its own.
        fault, trouble = outcome.error, visit.trouble
        if fault and trouble and _letters(str(trouble))[:30] in _letters(fault.message):
            fault.kind, fault.message = trouble.kind, str(trouble)
        return outcome, visit


async def _halted(visit: RunVisit) -> Outcome | None:
    """Scan the event. Under a strict profile, a hit keeps the agent from starting."""
    try:
        await suspicion.read(visit, "the event", visit.run.event)
    except GraftError as error:  # its hold, if it has one, then decides the ending
        return Outcome(error=Fault(kind=error.kind, message=str(error)))
    return None


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
