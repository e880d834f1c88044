"""When a schedule is due. DBOS asks croniter too, which fires twice in autumn's repeated hour."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from grafthost.repos.options import Schedule


def times_after(schedule: Schedule, start: datetime) -> Iterator[datetime]:
    """In UTC, where a time cannot mean two moments."""
    from croniter import CroniterBadDateError, croniter  # few hosts have schedules

    local = start.astimezone(ZoneInfo(schedule.timezone))
    times = croniter(schedule.cron, local, second_at_beginning=True)
    with suppress(CroniterBadDateError):  # it has no more
        while True:
            if not is_repeat(schedule, time := times.get_next(datetime).astimezone(UTC)):
                yield time


def is_repeat(schedule: Schedule, time: datetime) -> bool:
    """Whether the clock shows this for the second time, to a schedule that names its hours."""
    from croniter import croniter

    if not time.astimezone(UTC).astimezone(ZoneInfo(schedule.timezone)).fold:
        return False
    hours = croniter(schedule.cron, second_at_beginning=True).expanded[1]
    return hours != ["*"] and len(hours) < 24


def latest(schedule: Schedule, after: datetime, until: datetime) -> datetime | None:
    """It looks back further and further, so a year of downtime is no dearer than an hour."""
    if (first := _first_after(schedule, after)) is None or first > until:
        return None
    span = timedelta(seconds=2)
    while True:
        since = max(after, until - span)
        if found := [*takewhile(lambda time: time <= until, times_after(schedule, since))]:
            return found[-1]
        span *= 4


@lru_cache(maxsize=10_000)  # each sweep asks of every schedule, and the answer lasts until it fires
def _first_after(schedule: Schedule, start: datetime) -> datetime | None:
    return next(times_after(schedule, start), None)
