"""What Graft asks of a forge, whichever it is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from grafthost.forges.api import Api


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
