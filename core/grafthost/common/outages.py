"""A database that is restarting, unreachable or out of disk."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy import exc

T = TypeVar("T")
# No `GraftError`, which an agent would be handed as an answer.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
LONGEST_PAUSE_SECONDS = 5
REPORT_SECONDS = 10
log = logging.getLogger(__name__)
_reported_at = -math.inf


def report(error: object) -> None:
    """Everything that is under way meets the same outage, so say it only now and then."""
    global _reported_at
    if time.monotonic() - _reported_at > REPORT_SECONDS:
        _reported_at = time.monotonic()
        log.warning(
            "the database failed: %s", str(getattr(error, "orig", error)).partition("\n")[0]
        )


async def insist(work: Callable[[], Awaitable[T]]) -> T:
    """Try until the database is back. The work must be safe to do twice."""
    pause = 0.25
    while True:
        try:
            return await work()
        except OUTAGES as error:
            report(error)
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))


def shorten_report(record: logging.LogRecord) -> bool:
    """For DBOS, which logs a page of traceback each second that the database is away."""
    if found := re.search(r"\(\w+\.(?:errors\.\w+|OperationalError)\) (.*)", record.getMessage()):
        report(found[1])
    return not found
