"""Runs a skill's script, in the run's sandbox and working folder."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 120
MAX_OUTPUT = 50_000
_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node", ".rb": "ruby"}


def run(script: Path, arguments: list[str], stdin: str) -> str:
    # Files and not pipes, which a process left in the background would hold open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(stdin.encode())
        given.seek(0)
        process = subprocess.Popen(
            [*_interpreter(script), script, *arguments],
            stdin=given,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
        try:
            ending = f"\n[exit code {process.returncode}]" if process.wait(SECONDS) else ""
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            ending = f"\n[stopped after {SECONDS} s]"
        skipped = printed.seek(max(0, printed.tell() - MAX_OUTPUT))
        start = f"[cut: {skipped} earlier bytes]\n" if skipped else ""
        return start + printed.read().decode(errors="replace") + ending or "[no output]"


def _interpreter(script: Path) -> list[str]:
    """Chosen here, as a script often lacks its executable bit, or has CRLF after its `#!`."""
    with script.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(200)
    words = first[2:].split() if first.startswith("#!") else []
    command = [Path(word).name for word in words if Path(word).name not in ("env", "-S")]
    if script.suffix == ".py" or (command and command[0].startswith("python")):
        return [sys.executable]  # which has the repo's dependencies
    if not command and script.suffix in _INTERPRETERS:
        command = [_INTERPRETERS[script.suffix]]
    if not command and not os.access(script, os.X_OK):
        raise ValueError(f"{script.name} is not a script; read_skill_file can show it")
    if command and not shutil.which(command[0]):
        raise FileNotFoundError(f"{script.name} needs {command[0]}, which this sandbox lacks")
    return command
