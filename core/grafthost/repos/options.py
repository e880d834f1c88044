"""What an agent asks of the host, whichever format it asks in."""

import re
import zoneinfo
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from grafthost.common.formats import Strict, suggest
from grafthost.graphs.graph import EVENT_FIELDS


def _event_path(path: str) -> str:
    if path not in EVENT_FIELDS and not re.fullmatch(r"payload(\.[^.]+)+", path):
        advice = suggest(path.partition(".")[0], EVENT_FIELDS)
        raise ValueError(f"an event has no {path!r}; {advice}")
    return path


EventPath = Annotated[str, AfterValidator(_event_path)]


class McpServer(Strict):
    """A command for the sandbox, or a URL for the door. Values may hold `${NAME}`."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("needs either a command or a url")
        return self


def _cron(text: str) -> str:
    from croniter import croniter  # few repos have schedules

    is_random = re.search(r"(?i)\br\b", text)  # so each host would choose another time
    if is_random or not croniter.is_valid(text, second_at_beginning=True, strict=True):
        raise ValueError(f'{text!r} is not a cron expression, such as "0 9 * * 1-5"')
    return text


def _timezone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (LookupError, OSError, ValueError):
        advice = suggest(name, zoneinfo.available_timezones())
        raise ValueError(f"unknown time zone {name!r}; {advice}") from None
    return name


class Schedule(Strict):
    cron: Annotated[str, Field(max_length=200), AfterValidator(_cron)]
    timezone: Annotated[str, Field(max_length=64), AfterValidator(_timezone)] = "UTC"
    text: str = ""


class Options(Strict):
    """The `[tool.graft]` table."""

    model: str | None = None
    skills: list[str] = Field([], max_length=64)
    mcp: dict[str, McpServer] = Field({}, max_length=64)
    schedules: list[Schedule] = Field([], max_length=64)
    # The agent's input, by key: `text`, `payload`, `payload.issue.title` and so on.
    input: dict[str, EventPath] = {}
    test: str | None = None
    needs_approval: list[str] = []  # names or patterns of tools
    may_ask: bool = False  # whether the model gets a tool to ask a person
    memory: Literal["thread", "shared"] | None = None  # offers the model tools for it
    # These can only tighten the host's limits.
    timeout: PositiveFloat | None = None
    model_calls: PositiveInt | None = None
    tool_calls: PositiveInt | None = None
    # Requests, which only an operator can grant.
    hosts: list[str] = []
    secrets: list[str] = []
    variables: list[str] = []
    agents: list[str] = []
    tunnels: list[str] = []

    def over(self, defaults: Self) -> Self:
        """These options on top of those that another format gave. Lists and tables add up."""
        merged = dict(defaults)
        for name in self.model_fields_set:
            ours, theirs = getattr(self, name), merged[name]
            if isinstance(ours, list):
                ours = [*theirs, *(each for each in ours if each not in theirs)]
            merged[name] = theirs | ours if isinstance(ours, dict) else ours
        return type(self)(**merged)
