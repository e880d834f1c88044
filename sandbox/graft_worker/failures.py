"""Exceptions, as the host records them."""

import traceback
from pathlib import Path
from typing import Any

from graft_worker.plan import Plan

MAX_MESSAGE = 2_000
MAX_TRACEBACK = 12_000
_PLUMBING = ("asyncio", "importlib", "importlib_metadata", "pluggy")
_WORKER = str(Path(__file__).parent)


class Failure(Exception):
    """An error whose message says it all."""

    kind = "agent"


class NotJson(Failure):
    kind = "output"


class OutOfSteps(Failure):
    kind = "limit"


class DoorError(Failure):
    """The door refused a call, or could not complete it."""

    def __init__(self, message: str, kind: str = "refused") -> None:
        super().__init__(message)
        self.kind = kind


def describe(error: BaseException, plan: Plan) -> dict[str, Any]:
    if isinstance(error, Failure):
        kind, message = error.kind, str(error)
    elif isinstance(error, MemoryError):
        kind, message = "limit", f"ran out of memory: the limit is {plan.memory_bytes >> 20} MB"
    elif isinstance(error, SystemExit):
        kind, message = "crash", f"the agent exited with code {error.code!r} before it answered"
    else:
        kind, message = "agent", f"{type(error).__name__}: {error}"
    return {
        "kind": kind,
        "message": _clean(plan.shorten(message)[:MAX_MESSAGE]),
        "traceback": _clean(plan.shorten(_traceback(error))[-MAX_TRACEBACK:]),
    }


def _traceback(error: BaseException) -> str:
    """The traceback without the frames that led from the worker to repo code."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((_WORKER, "<frozen"))
        and Path(frame.filename).parent.name not in _PLUMBING
    ]
    return "".join(summary.format())


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode()
