"""The repairer: the tool loop, with tools for reading and editing one checkout."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graft_worker import authoring, loop
from graft_worker.host import Host
from graft_worker.jobs import Jobs

COMMAND_SECONDS = 120
MAX_COMMAND_OUTPUT = 10_000
MAX_MATCHES = 200


def perform(jobs: Jobs, key: str, index: int, brief: str, steps: int) -> str:
    """Work on the checkout, and return the model's account of what it did."""
    os.chdir(root := jobs.plan.packages[index].root)
    os.environ.update(authoring.test_variables(jobs.plan, index, root, os.environ["PYTHONPATH"]))
    instructions = Path(__file__).with_suffix(".md").read_text("utf-8")
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": brief}]
    tools: list[Callable[..., Any]] = [list_files, read_file, search, edit_file, write_file, run]
    return loop.converse(Host(key, jobs.plan.data_dir).chat, messages, tools, steps)


def list_files() -> list[str]:
    """List every file in the repo."""
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text("utf-8")


def search(pattern: str) -> list[str]:
    """Find the lines that match a regular expression, as path:line:text."""
    matches = [
        f"{path}:{number}:{line[:300]}"
        for path in list_files()
        for number, line in enumerate(Path(path).read_text("utf-8", "replace").splitlines(), 1)
        if re.search(pattern, line)
    ]
    return matches[:MAX_MATCHES]


def edit_file(path: str, old: str, new: str) -> str:
    """Replace the text `old`, which must occur exactly once in the file, with `new`."""
    text = Path(path).read_bytes().decode()
    if "\r\n" in text:  # read_file shows plain newlines
        old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
    if text.count(old) != 1:
        raise ValueError(f"that text occurs {text.count(old)} times in {path}")
    return write_file(path, text.replace(old, new))


def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode())
    return f"Wrote {path}."


def run(command: str) -> str:
    """Run a shell command at the top of the repo. There is no network."""
    # Into a file: a pipe would stay open for as long as any background process lived.
    with tempfile.TemporaryFile() as output:
        finished = subprocess.run(
            command, shell=True, stdout=output, stderr=output, timeout=COMMAND_SECONDS, check=False
        )
        output.seek(max(0, output.tell() - MAX_COMMAND_OUTPUT))
        return f"{output.read().decode(errors='replace')}\n[exit code {finished.returncode}]"
