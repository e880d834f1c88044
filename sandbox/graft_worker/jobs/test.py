"""Runs a repo's tests, and brings back their report."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from graft_worker.jobs import Jobs


def perform(jobs: Jobs, key: str, index: int, command: str) -> dict[str, Any]:
    package = jobs.plan.packages[index]
    # In a copy, since tests may write beside themselves.
    copy = Path(tempfile.mkdtemp(), package.name)
    shutil.copytree(package.root, copy, symlinks=True)
    report = Path(tempfile.mkdtemp(), "report.xml")
    options = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
    environment = {
        **os.environ,
        "PYTHONPATH": os.environ["PYTHONPATH"].replace(str(package.root), str(copy)),
        "PYTEST_ADDOPTS": f"{options} -o junit_family=xunit1",  # the family that names files
    }
    finished = subprocess.run(command, shell=True, cwd=copy, env=environment, check=False)
    return {
        "exit_code": finished.returncode,
        "report": report.read_text("utf-8") if report.exists() else None,
    }
