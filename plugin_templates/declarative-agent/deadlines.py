"""The tools that instructions.md relies on. Their types and docstrings are what the model sees."""

from datetime import date

import pluggy

hookimpl = pluggy.HookimplMarker("grafthost")


def today() -> date:
    """Today's date."""
    return date.today()


def days_between(start: date, end: date) -> int:
    """The number of days from one date to another."""
    return (end - start).days


@hookimpl
def graft_tools():
    return [today, days_between]
