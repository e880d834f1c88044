"""Tells a fault in the repo's code, which a patch could cure, from an error that it means."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from graft_worker.failures import DoorError, describe
from graft_worker.plan import Plan

_BAD_CALL = re.compile(
    r"\(\) (missing \d+ required|takes |got an unexpected keyword|got multiple values|got some pos)"
    r"|'module' object is not callable|Can't instantiate abstract class"
)
# One for each process, as tools run on whichever thread a framework chooses.
_reporters: list[Callable[[BaseException, bool], None]] = []


@contextmanager
def watched(plan: Plan, tell_host: Callable[[dict[str, Any]], object]) -> Iterator[None]:
    """Spans one run."""

    def report(error: BaseException, is_fatal: bool) -> None:
        for cause in _causes(error):
            if found := _locate(cause, plan):
                with suppress(DoorError):
                    tell_host({**describe(cause, plan), **found, "is_fatal": is_fatal})
                return

    _reporters.append(report)
    try:
        yield
    except Exception as error:
        report(error, True)
        raise
    finally:
        _reporters.remove(report)


def note(error: BaseException) -> None:
    """For an error that the run survives, such as a tool's."""
    for report in _reporters:
        report(error, False)


def _causes(error: BaseException, depth: int = 10) -> Iterator[BaseException]:
    """Frameworks wrap what repo code raises."""
    yield error
    for inner in (error.__cause__, *getattr(error, "exceptions", ())):
        if depth and isinstance(inner, BaseException):
            yield from _causes(inner, depth - 1)


def _locate(error: BaseException, plan: Plan) -> dict[str, Any] | None:
    frames = list(traceback.extract_tb(error.__traceback__))
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        frames.append(traceback.FrameSummary(error.filename, error.lineno, "<module>"))
    for position, frame in reversed(list(enumerate(frames))):
        for index, package in enumerate(plan.packages):
            if Path(frame.filename).is_relative_to(package.root):
                if not _is_structural(error, frame, frames[position + 1 :]):
                    return None
                return {"package": index, "place": plan.shorten(f"{frame.filename}:{frame.lineno}")}
    return None


def _is_structural(
    error: BaseException, frame: traceback.FrameSummary, deeper: list[traceback.FrameSummary]
) -> bool:
    line = frame.line or ""
    if re.search(r"\braise\b", line) and not deeper:
        return False
    if isinstance(error, SyntaxError):
        return error.filename == frame.filename
    # A name that the file does not spell came from the event or the model.
    name = (getattr(error, "name", None) or "").rpartition(".")[2]
    is_written = name in Path(frame.filename).read_text("utf-8", "replace")
    if isinstance(error, ImportError):
        return is_written or "import " in line
    if isinstance(error, TypeError):
        return (
            bool(_BAD_CALL.search(str(error)))
            and len(deeper) <= 1
            and not re.search(r"[(,]\s*\*", line)
        )
    if any(each.name != "__getattr__" for each in deeper):
        return False
    if isinstance(error, AttributeError):
        return is_written and _is_code(getattr(error, "obj", None))
    return isinstance(error, NameError)


def _is_code(owner: object) -> bool:
    """None, a string or a dict in the wrong place is most often the event's doing."""
    is_data = isinstance(owner, str | bytes | int | float | list | tuple | dict | SimpleNamespace)
    return owner is not None and not is_data
