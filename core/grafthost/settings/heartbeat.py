"""When a team's heartbeat beats, and what it flags."""

from datetime import date
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from grafthost.common.addresses import Address
from grafthost.common.formats import Strict
from grafthost.errors import GraftError
from grafthost.settings.approvals import Hours


class Watch(Strict):
    """A repo's commits or issues, an agent that should not fall silent, or only a reminder."""

    note: str = Field("", max_length=500)
    due: date | None = None  # it is not looked at before
    repo: str = ""
    ref: str | None = None
    # With these, its open issues that have them all are watched, and not its commits.
    labels: list[Annotated[str, Field(min_length=1, max_length=200)]] | None = Field(
        None, max_length=20
    )
    agent: str | None = None
    quiet_hours: Hours = 24

    @field_validator("repo")
    @classmethod
    def _is_a_repo(cls, url: str) -> str:
        try:
            Address.of(url)
        except GraftError as error:
            raise ValueError(str(error)) from None
        return url

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if not (self.repo or self.agent or self.note) or (self.repo and self.agent):
            raise ValueError("needs a repo or an agent, or else a note alone")
        for key, needed in (("ref", "repo"), ("labels", "repo"), ("quiet_hours", "agent")):
            if key in self.model_fields_set and not getattr(self, needed):
                raise ValueError(f"`{key}` needs `{needed}`")
        return self


class HeartbeatSettings(Strict):
    cron: str | None = None  # without one, it beats only by hand
    timezone: str = "UTC"
    model: str = "fast"  # empty for the facts alone
    suggestions: int = Field(3, ge=0, le=10)
    repeat_hours: Hours = 168
    window_hours: Hours = 24
    failures: int = Field(3, ge=1)
    failure_rate: float = Field(0.25, ge=0, le=1)
    budget_share: float = Field(0.8, gt=0, le=1)
    spend_factor: float = Field(3, gt=1)
    stale_hours: Hours = 24
    watch: list[Watch] = Field([], max_length=100)
