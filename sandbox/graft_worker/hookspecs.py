"""The hooks that agent and skill repos implement."""

from collections.abc import Callable, Sequence
from typing import Any

import pluggy

from graft_worker.host import Event, Host

hookspec = pluggy.HookspecMarker("grafthost")


@hookspec(firstresult=True)
def graft_run(event: Event, host: Host) -> Any:
    """Handle one event, and return any JSON value. It may be async."""


@hookspec
def graft_tools() -> Sequence[Callable[..., Any]]:  # type: ignore[empty-body]
    """Return typed functions for a model to call."""
