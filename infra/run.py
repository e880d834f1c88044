"""Runs a command in the project's own environment, which it first builds if need be.

    python3 infra/run.py graft demo
    python3 infra/run.py pytest

It needs nothing but Python 3.11 or later, and writes only to `.venv`.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PINS = ROOT / "infra" / "constraints.txt"


def prepare() -> None:
    wanted = hashlib.sha256(PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Graft and its tools into {VENV}", file=sys.stderr)
    python, uv = VENV / "bin" / "python", VENV / "bin" / "uv"
    if not uv.exists():
        venv.create(VENV, symlinks=True, with_pip=True)
        pip = [str(python), "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
        subprocess.run([*pip, f"--constraint={PINS}", "uv"], check=True)
    install = [str(uv), "pip", "install", "--quiet", "--compile-bytecode", f"--python={python}"]
    project = ["--constraints=infra/constraints.txt", "--editable=.", "--group=dev"]
    subprocess.run([*install, *project], cwd=ROOT, check=True)
    stamp.write_text(wanted)


def main(command: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - an older Python is what would get here
        sys.exit("Graft needs Python 3.11 or later.")
    if not command:
        sys.exit(__doc__)
    try:
        prepare()
        os.environ["PATH"] = f"{VENV / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        os.execvp(command[0], command)
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"Cannot run {command[0]}: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
