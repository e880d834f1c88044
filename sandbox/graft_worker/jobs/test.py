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


def perform(jobs: Jobs, key: str, index: int, command: str, folder: str) -> dict[str, Any]:
    package = jobs.plan.packages[index]
    # In a copy of the whole repo, since tests may write beside themselves and read above.
    top = Path(str(package.root).removesuffix(folder))
    whole = shutil.copytree(top, Path(tempfile.mkdtemp(), package.name), symlinks=True)
    copy = whole / folder
    report = Path(tempfile.mkdtemp(), "report.xml")
    options = f"--junitxml={shlex.quote(str(report))} --continue-on-collection-errors"
    roots = [
        whole / root.relative_to(top) if root.is_relative_to(top) else root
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
