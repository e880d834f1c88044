"""Handles one event."""

from typing import Any

from graft_worker.host import Event, Host
from graft_worker.jobs import Jobs
from graft_worker.loader import load

__all__ = ["load", "perform"]


def perform(jobs: Jobs, key: str, event: dict[str, Any]) -> Any:
    agent = jobs.agent or load(jobs.plan)
    return agent.run(
        Event(**event), Host(key, jobs.plan.data_dir, agent.tools_for, event["thread"])
    )
