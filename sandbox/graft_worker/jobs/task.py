"""Has an agent carry out a task, in a copy of some other repo."""

import os
from typing import Any

from graft_worker import editing
from graft_worker.host import Event, Host
from graft_worker.jobs import Jobs
from graft_worker.loader import load


def perform(
    jobs: Jobs, key: str, id: str, text: str, programs: str, roots: list[str], **payload: str
) -> Any:
    agent = jobs.agent or load(jobs.plan)
    os.chdir(payload["workspace"])
    # For the commands that it starts. Its own imports keep to the path that it began with.
    os.environ["PATH"] = os.pathsep.join([programs, os.environ["PATH"]])
    os.environ["PYTHONPATH"] = os.pathsep.join([*roots, os.environ["PYTHONPATH"]])

    def tools_for(host: Host) -> list[Any]:
        own = agent.tools_for(host)
        names = {getattr(each, "__name__", None) for each in own}
        return [*own, *(each for each in editing.TOOLS if each.__name__ not in names)]

    event = Event(id, "goal", "task", text, payload, None)
    return agent.run(event, Host(key, jobs.plan.data_dir, tools_for))
