"""What Graft asks of a forge, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import ClassVar, NamedTuple

from grafthost.errors import GraftError
from grafthost.forges.api import MOST_LISTED, Api
from grafthost.forges.issues import Issue, Wanted


class PullRequest(NamedTuple):
    head: str  # a branch of the same repo
    target: str
    title: str
    body: str


class Status(NamedTuple):
    commit: str
    branch: str | None
    name: str
    passed: bool
    description: str


class Forge(ABC):
    """One repo on a forge. A subclass is a kind of forge."""

    kind: ClassVar[str]
    public_url: ClassVar[str | None] = None  # a server of this kind that needs no settings
    bearer: ClassVar[bool] = True  # or else the API takes git's own Basic header

    def __init__(self, api: Api, path: Sequence[str]) -> None:
        self.api, self.path = api, path

    @staticmethod
    @abstractmethod
    def api_url(url: str) -> str:
        """Where the API is, given the front page."""

    @abstractmethod
    async def is_protected(self, branch: str) -> bool: ...

    @abstractmethod
    async def find(self, request: PullRequest) -> str | None:
        """The URL of a pull request between these branches: open, merged or closed."""

    @abstractmethod
    async def open(self, request: PullRequest) -> str:
        """The new pull request's URL."""

    @abstractmethod
    async def set_status(self, status: Status) -> None: ...

    async def issues(self, wanted: Wanted) -> list[Issue]:
        """The open ones that are wanted, oldest first."""
        listed = [each async for each in self.candidates(wanted)]
        if len(listed) >= MOST_LISTED:
            raise GraftError(
                f"the forge lists {MOST_LISTED:,} or more open issues; check the spelling of "
                "the label or milestone, or ask for fewer"
            )
        # One that is opened meanwhile pushes another onto the next page too.
        found = {each.number: each for each in listed if each and wanted.admits(each)}
        return [found[number] for number in sorted(found)]

    async def issue(self, number: int) -> Issue | None:
        """None unless it is an open one, which `issues` would list."""
        return next((each for each in await self.issues(Wanted()) if each.number == number), None)

    def candidates(self, wanted: Wanted) -> AsyncIterator[Issue | None]:
        """What the forge lists as open, with None for each item that is no issue of this repo.

        It may list too many: Gitea ignores a label or milestone that it does not know.
        """
        raise GraftError(f"issues cannot be listed on a forge of the kind {self.kind}")
