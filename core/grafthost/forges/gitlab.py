"""GitLab, which calls a pull request a merge request."""

from collections.abc import AsyncIterator

from pydantic import BaseModel

from grafthost.forges.api import segment
from grafthost.forges.base import Forge, PullRequest, Status
from grafthost.forges.issues import Issue, Wanted


class _Branch(BaseModel):
    protected: bool


class _MergeRequest(BaseModel):
    web_url: str
    source_project_id: int | None
    target_project_id: int


class _Created(BaseModel):
    id: int


class _User(BaseModel):
    username: str


class _Milestone(BaseModel):
    title: str


class _Issue(BaseModel):
    iid: int
    web_url: str
    title: str
    description: str | None = None
    labels: list[str] = []
    milestone: _Milestone | None = None
    assignees: list[_User] = []
    state: str = "opened"
    confidential: bool = False  # a merge request would show its text to everyone

    @property
    def issue(self) -> Issue | None:
        if self.confidential or self.state != "opened":
            return None
        return Issue(
            self.iid,
            self.web_url,
            self.title,
            self.description or "",
            self.labels,
            self.milestone.title if self.milestone else None,
            [user.username for user in self.assignees],
        )


class GitLab(Forge):
    kind = "gitlab"
    public_url = "https://gitlab.com"

    @staticmethod
    def api_url(url: str) -> str:
        return f"{url}/api/v4"

    @property
    def project(self) -> str:
        return f"/projects/{segment('/'.join(self.path))}"

    async def is_protected(self, branch: str) -> bool:
        path = f"{self.project}/repository/branches/{segment(branch)}"
        return (await self.api.get(_Branch, path)).protected

    async def find(self, request: PullRequest) -> str | None:
        found = await self.api.get(
            list[_MergeRequest],
            f"{self.project}/merge_requests",
            source_branch=request.head,
            target_branch=request.target,
            state="all",
        )
        # Anyone can give a fork's branch the same name.
        own = (each for each in found if each.source_project_id == each.target_project_id)
        return next((each.web_url for each in own), None)

    async def open(self, request: PullRequest) -> str:
        opened = await self.api.post(
            _MergeRequest,
            f"{self.project}/merge_requests",
            source_branch=request.head,
            target_branch=request.target,
            title=request.title,
            description=request.body,
            remove_source_branch=True,
        )
        return opened.web_url

    async def set_status(self, status: Status) -> None:
        await self.api.post(
            _Created,
            f"{self.project}/statuses/{status.commit}",
            state="success" if status.passed else "failed",
            name=status.name,
            ref=status.branch,
            description=status.description,
        )

    async def issue(self, number: int) -> Issue | None:
        found = await self.api.get_if_there(_Issue, f"{self.project}/issues/{number}")
        return found.issue if found else None

    async def candidates(self, wanted: Wanted) -> AsyncIterator[Issue | None]:
        async for each in self.api.each(
            list[_Issue],
            f"{self.project}/issues",
            state="opened",
            confidential="false",
            labels=wanted.joined_labels,
            milestone=wanted.milestone,
            assignee_username=wanted.assignee,
            search=wanted.search,
        ):
            yield each.issue
