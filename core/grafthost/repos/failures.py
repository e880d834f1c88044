"""A structural failure: one that a patch to a repo could cure."""

from typing import Literal

from pydantic import BaseModel

from grafthost.errors import GraftError
from grafthost.repos.sources import Pin

Kind = Literal[
    "manifest", "dependencies", "import", "entry_point", "hook", "run"
]  # `run`: it loads, and dies in a run


class Failure(BaseModel):
    kind: Kind
    message: str
    traceback: str = ""
    packages: tuple[str, ...] = ()  # as installed when it failed: name==version
    run_id: str | None = None
    origin: Pin  # the repo to mend
    pins: tuple[Pin, ...]  # all that was being loaded, the agent first

    def pins_with(self, commit: str) -> tuple[Pin, ...]:
        """The same pins, but with another commit of the repo to mend."""
        return tuple(pin.at(commit) if pin == self.origin else pin for pin in self.pins)


class Broken(GraftError):
    def __init__(self, failure: Failure) -> None:
        how = "fails in a run" if failure.kind == "run" else "does not load"
        super().__init__(f"{failure.origin} {how}: {failure.message}")
        self.failure = failure
        self.kind = failure.kind
