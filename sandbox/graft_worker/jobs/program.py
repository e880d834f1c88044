"""Has a command-line coding agent carry out a task. Its model clients point at the door."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from graft_worker import editing
from graft_worker.jobs import Jobs


def perform(
    jobs: Jobs, key: str, command: list[str], env: dict[str, str], values: dict[str, str]
) -> str:
    editing.enter(jobs.plan, 0)
    (file := Path(tempfile.mkdtemp(), "task.md")).write_text(values["task"], "utf-8")
    values["task_file"] = str(file)

    def filled(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    variables = os.environ | {name: filled(value) for name, value in env.items()}
    arguments = list(map(filled, command))
    finished = subprocess.run(arguments, env=variables, stdin=subprocess.DEVNULL, check=False)
    return f"The coding agent exited with code {finished.returncode}; its run's log says more."
