"""Where Graft keeps its state, and where its own files are."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    chosen = os.environ.get("GRAFT_HOME") or platformdirs.user_data_dir("graft")
    return Path(chosen).expanduser().resolve()


def bundled(name: str) -> Path:
    """A top-level folder of the project: inside the wheel, or beside `core` in a checkout."""
    package = Path(__file__).parent
    packed = package / "_bundled" / name
    return packed if packed.is_dir() else package.parents[1] / name
