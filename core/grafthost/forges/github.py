"""GitHub, in the cloud or as Enterprise Server."""

import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator

from grafthost.common.addresses import Address
from grafthost.forges.api import segment
from grafthost.forges.base import Forge, PullRequest, Status
from grafthost.forges.issues import Issue, Wanted


class Branch(BaseModel):
    protected: bool


class Pull(BaseModel):
    html_url: str


class Created(BaseModel):
    id: int


class _User(BaseModel):
    login: str


class _Repo(BaseModel):
    owner: _User


class _Label(BaseModel):
    name: str


class _Milestone(BaseModel):
    title: str


class Listed(BaseModel):
    """An issue or a pull request."""

    number: int
    html_url: str
    title: str
    state: str = "open"
    body: str | None = None
    labels: list[_Label] | None = None
    milestone: _Milestone | None = None
    assignees: list[_User] | None = None
    pull_request: Any = None
    repository_url: str = ""

    @property
    def issue(self) -> Issue | None:
        if self.pull_request is not None or self.state != "open":
            return None
        return Issue(
            self.number,
            self.html_url,
            self.title,
            self.body or "",
            [each.name for each in self.labels or ()],
            self.milestone.title if self.milestone else None,
            [each.login for each in self.assignees or ()],
        )


_Found = Annotated[
    list[Listed], BeforeValidator(lambda page: isinstance(page, dict) and page.get("items"))
]


class GitHub(Forge):
    kind = "github"
    public_url: ClassVar[str | None] = "https://github.com"

    @staticmethod
    def api_url(url: str) -> str:
        host = Address.of(url).host
        in_the_cloud = host == "github.com" or host.endswith(".ghe.com")
        return f"https://api.{host}" if in_the_cloud else f"{url}/api/v3"

    @property
    def repo(self) -> str:
        return "/".join(["/repos", *map(segment, self.path)])

    async def is_protected(self, branch: str) -> bool:
        return (await self.api.get(Branch, f"{self.repo}/branches/{segment(branch)}")).protected

    async def find(self, request: PullRequest) -> str | None:
        # A repo that was transferred still answers at its old URL, but not for its old owner.
        owner = (await self.api.get(_Repo, self.repo)).owner.login
        pulls = await self.api.get(
            list[Pull],
            f"{self.repo}/pulls",
            head=f"{owner}:{request.head}",
            base=request.target,
            state="all",
        )
        return pulls[0].html_url if pulls else None

    async def open(self, request: PullRequest) -> str:
        pull = await self.api.post(
            Pull,
            f"{self.repo}/pulls",
            head=request.head,
            base=request.target,
            title=request.title,
            body=request.body,
        )
        return pull.html_url

    async def set_status(self, status: Status) -> None:
        await self.api.post(
            Created,
            f"{self.repo}/statuses/{status.commit}",
            state="success" if status.passed else "failure",
            context=status.name,
            # GitHub refuses characters of four bytes here.
            description="".join(each for each in status.description if each <= "\uffff"),
        )

    async def issue(self, number: int) -> Issue | None:
        found = await self.api.get_if_there(Listed, f"{self.repo}/issues/{number}")
        # One that was moved to another repo redirects to its number there.
        return found.issue if found and found.number == number else None

    async def candidates(self, wanted: Wanted) -> AsyncIterator[Issue | None]:
        if wanted.search or wanted.milestone:  # the plain list takes no milestone's title
            async for each in self.api.each(_Found, "/search/issues", q=self._query(wanted)):
                # The words of a search can name more repos.
                is_ours = each.repository_url.lower().endswith(self.repo.lower())
                yield each.issue if is_ours else None
            return
        query = {"state": "open", "labels": wanted.joined_labels, "assignee": wanted.assignee}
        async for each in self.api.each(list[Listed], f"{self.repo}/issues", **query):
            yield each.issue

    def _query(self, wanted: Wanted) -> str:
        named = [("milestone", wanted.milestone), ("assignee", wanted.assignee)]
        named += (("label", label) for label in wanted.labels)
        terms = (f"{key}:{json.dumps(name, ensure_ascii=False)}" for key, name in named if name)
        scope = f"repo:{'/'.join(self.path)} is:issue is:open"
        return " ".join(filter(None, [scope, *terms, wanted.search]))
