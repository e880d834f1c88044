"""The tool loop, with tools for reading and editing one checkout: a repair's, or a task's."""

from graft_worker import editing, loop
from graft_worker.host import Host
from graft_worker.jobs import Jobs


def perform(jobs: Jobs, key: str, index: int, system: str, task: str, steps: int) -> str:
    """Returns the model's account of what it did."""
    editing.enter(jobs.plan, index)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    return loop.converse(Host(key, jobs.plan.data_dir).chat, messages, editing.TOOLS, steps)
