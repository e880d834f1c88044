"""Tools for reading and editing the copy of a repo that is the working folder."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graft_worker import authoring
from graft_worker.plan import Plan

COMMAND_SECONDS = 120
MAX_COMMAND_OUTPUT = 10_000
MAX_MATCHES = 200


def enter(plan: Plan, index: int) -> None:
    os.chdir(root := plan.packages[index].root)
    os.environ.update(authoring.test_variables(plan, index, root, os.environ["PYTHONPATH"]))


def list_files(folder: str = ".") -> list[str]:
    """List every file in a folder, by default the whole repo."""
    return sorted(str(path) for path in Path(folder).rglob("*") if path.is_file())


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
    old, new = _with_the_newlines_of(text, old), _with_the_newlines_of(text, new)
    if text.count(old) != 1:
        raise ValueError(f"that text occurs {text.count(old)} times in {path}")
    Path(path).write_bytes(text.replace(old, new).encode())
    return f"Wrote {path}."


def write_file(path: str, content: str) -> str:
    """Create a file, or replace all of it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    old = Path(path).read_bytes().decode(errors="replace") if Path(path).is_file() else ""
    Path(path).write_bytes(_with_the_newlines_of(old, content).encode())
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


def _with_the_newlines_of(file: str, text: str) -> str:
    """`read_file` shows plain ones, whatever the file has."""
    return re.sub(r"\r?\n", "\r\n", text) if "\r\n" in file else text


TOOLS: list[Callable[..., Any]] = [list_files, read_file, search, edit_file, write_file, run]
