"""Runs a workflow's command in a copy of its repo, and brings back what it printed."""

import os
import subprocess
import tempfile

from graft_worker import editing
from graft_worker.jobs import Jobs


def perform(jobs: Jobs, key: str, command: str, env: dict[str, str]) -> str:
    editing.enter(jobs.plan, 0)
    with tempfile.TemporaryFile() as output:  # a background process would hold a pipe open
        code = subprocess.call(command, shell=True, env=os.environ | env, stdout=output)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if code:
        print(printed, end="")
        raise RuntimeError(f"the command exited with code {code}")
    return printed
