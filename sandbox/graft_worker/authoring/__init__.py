"""What authors import as `grafthost.authoring`. It is the same here and on their machines."""

import os
import sys
from pathlib import Path

from graft_worker.failures import DoorError
from graft_worker.host import Event, Host
from graft_worker.plan import Plan

__all__ = ["DoorError", "Event", "Host"]


def stand_in_for_grafthost() -> None:
    """No sandbox has the `grafthost` package, and none needs it."""
    sys.modules.setdefault("grafthost.authoring", sys.modules[__name__])


def test_variables(plan: Plan, index: int, copy: Path, import_path: str) -> dict[str, str]:
    """The variables that give the fixtures to pytest, when it tests a copy of one package."""
    return {
        "PYTHONPATH": os.pathsep.join([import_path, str(Path(__file__).parents[2])]),
        "PYTEST_PLUGINS": f"{__name__}.sandboxed",
        "GRAFT_TEST_BOX": str(plan.metadata.parent),
        "GRAFT_TEST_PACKAGE": str(index),
        "GRAFT_TEST_COPY": str(copy),
    }
