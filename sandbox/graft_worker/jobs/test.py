"""Runs a repo's tests, and brings back their report."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from graft_worker import authoring
from graft_worker.jobs import Jobs


def perform(jobs: Jobs, key: str, index: int, command: str) -> dict[str, Any]:
    package = jobs.plan.packages[index]
    # In a copy, since tests may write beside themselves.
    copy = Path(tempfile.mkdtemp(), package.name)
    shutil.copytree(package.root, copy, symlinks=True)
    report = Path(tempfile.mkdtemp(), "report.xml")
    options = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
    roots = [
        copy / root.relative_to(package.root) if root.is_relative_to(package.root) else root
        for root in map(Path, os.environ["PYTHONPATH"].split(os.pathsep))
    ]
    environment = {
        **os.environ,
        **authoring.test_variables(jobs.plan, index, copy, os.pathsep.join(map(str, roots))),
        "PYTEST_ADDOPTS": f"{options} -o junit_family=xunit1",  # the family that names files
    }
    finished = subprocess.run(command, shell=True, cwd=copy, env=environment, check=False)
    return {
        "exit_code": finished.returncode,
        "report": report.read_text("utf-8") if report.exists() else None,
    }
