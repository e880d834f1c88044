"""Where an agent's repo is, as an operator writes it."""

from pydantic import Field

from grafthost.common.formats import Strict
from grafthost.repos.sources import Source


class Location(Strict):
    url: str = Field(min_length=1, max_length=2048)
    ref: str | None = Field(None, max_length=255, pattern="^[^:]*$")
    path: str | None = Field(None, max_length=1024)
    entry: str | None = Field(None, max_length=255)

    @property
    def source(self) -> Source:
        return Source.of(self.url, self.ref, self.path).model_copy(update={"entry": self.entry})
