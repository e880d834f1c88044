"""What an agent asks of the host, whichever format it asks in."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from grafthost.formats import Strict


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


class Schedule(Strict):
    cron: str
    timezone: str = "UTC"
    text: str = ""


class Options(Strict):
    """The `[tool.graft]` table."""

    model: str | None = None
    skills: list[str] = Field([], max_length=64)
    mcp: dict[str, McpServer] = Field({}, max_length=64)
    schedules: list[Schedule] = Field([], max_length=64)
    # The agent's input, by key: `text`, `payload`, `payload.issue.title` and so on.
    input: dict[str, str] = {}
    test: str | None = None
    # These can only tighten the host's limits.
    timeout: PositiveFloat | None = None
    model_calls: PositiveInt | None = None
    tool_calls: PositiveInt | None = None
    # Requests, which only an operator can grant.
    hosts: list[str] = []
    secrets: list[str] = []
    variables: list[str] = []
    agents: list[str] = []
