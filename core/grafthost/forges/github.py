"""GitHub, in the cloud or as Enterprise Server."""

from typing import ClassVar

from pydantic import BaseModel

from grafthost.addresses import Address
from grafthost.forges.api import segment
from grafthost.forges.base import Forge, PullRequest, Status


class Branch(BaseModel):
    protected: bool


class Pull(BaseModel):
    html_url: str


class Created(BaseModel):
    id: int


class _Owner(BaseModel):
    login: str


class _Repo(BaseModel):
    owner: _Owner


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
