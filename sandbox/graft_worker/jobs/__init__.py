"""What a fork can be asked to do. Each job is a module here, with a function `perform`."""

import importlib
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from graft_worker import defects
from graft_worker.host import Host
from graft_worker.plan import Plan

if TYPE_CHECKING:  # imports are late, as a bare probe has no packages
    from graft_worker.loader import Agent


@dataclass
class Jobs:
    plan: Plan
    agent: "Agent | None" = None

    def preload(self) -> dict[str, Any]:
        """Load the agent, and say what its author should know, or why it does not load."""
        from graft_worker.jobs import run
        from graft_worker.plugins import LoadError

        try:
            self.agent = run.load(self.plan)
        except LoadError as error:
            return {"failure": error.report(self.plan)}
        return {
            "notes": [note[:500] for note in self.agent.notes[:100]],
            "needs_attention": bool(self.agent.objections),
        }

    def perform(self, job: str, **order: Any) -> Any:
        perform = importlib.import_module(f"{__name__}.{job}").perform
        if job != "run":
            return perform(self, **order)
        tell_host = partial(Host(order["key"], self.plan.data_dir).knock, "defect")
        with defects.watched(self.plan, tell_host):
            return perform(self, **order)
