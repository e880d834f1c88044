"""The host's log: what each line is about, what no line may hold, and how lines look."""

import json
import logging
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from grafthost.common.text import harmless, one_line, shortened

if TYPE_CHECKING:
    from grafthost.settings.signals import LogSettings

MAX_CHARACTERS = 16_000
_subject: ContextVar[dict[str, str | None]] = ContextVar("subject")


@contextmanager
def about(team: str, agent: str | None, run: str | None = None) -> Iterator[None]:
    """Lines that are logged in here name these, and the team may read them."""
    before = _subject.set({"team": team, "agent": agent, "run": run})
    try:
        yield
    finally:
        _subject.reset(before)


def keep_out(redact: Callable[[str, str | None], str]) -> None:
    """Take secrets out of each record as it is made, before any library's handler sees it."""

    def make(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = logging.LogRecord(*arguments, **options)
        record.subject = subject = _subject.get({})
        team = subject.get("team")
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # a faulty call of the log must not fail its caller
            message = f"{record.msg} {record.args}"
        record.msg, record.args = shortened(redact(message, team), MAX_CHARACTERS), None
        if record.exc_info and record.exc_info[1]:
            lines = traceback.format_exception(record.exc_info[1])
            record.exc_text = shortened(redact("".join(lines).rstrip(), team), MAX_CHARACTERS)
        record.exc_info = None
        return record

    logging.setLogRecordFactory(make)


def to_stderr(settings: "LogSettings") -> None:
    """All that a server has to say goes this way, so that a collector can parse every line."""
    render = json.dumps if settings.format == "json" else as_text

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            line = fields(record)
            line["time"] = line["time"].isoformat(timespec="milliseconds")
            return render({name: value for name, value in line.items() if value is not None})

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("grafthost").setLevel(settings.level.upper())
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds a format of its own
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: logging.critical("the host has stopped", exc_info=error)


def fields(record: logging.LogRecord) -> dict[str, Any]:
    raised = record.exc_info and logging.Formatter().formatException(record.exc_info)
    return {
        "time": datetime.fromtimestamp(record.created, UTC),
        "level": record.levelname.lower(),
        **dict.fromkeys(("team", "agent", "run")),
        **getattr(record, "subject", {}),
        "message": record.getMessage(),
        "traceback": record.exc_text or raised,
    }


def as_text(line: Mapping[str, Any]) -> str:
    """Only the first line starts at the margin, so no message can pass for another's."""
    time = datetime.fromisoformat(line["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    team = line.get("team") if line.get("team") != "default" else None
    who = "/".join(filter(None, (team, line.get("agent"))))
    subject = one_line(f"{who} {line.get('run') or ''}") or "host"
    text = "\n".join(filter(None, (line["message"].rstrip(), line.get("traceback"))))
    body = harmless(text).replace("\n", "\n  | ")
    return f"{time} {line['level'].upper():7} [{subject}] {body}"
