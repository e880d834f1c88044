"""Gitea, whose API follows GitHub's."""

from collections.abc import AsyncIterator

from grafthost.forges.api import segment
from grafthost.forges.base import PullRequest
from grafthost.forges.github import GitHub, Listed, Pull
from grafthost.forges.issues import Issue, Wanted


class Gitea(GitHub):
    kind = "gitea"
    public_url = None
    bearer = False  # so that a password from a credential helper works too

    @staticmethod
    def api_url(url: str) -> str:
        return f"{url}/api/v1"

    async def find(self, request: PullRequest) -> str | None:
        path = f"{self.repo}/pulls/{segment(request.target)}/{segment(request.head)}"
        pull = await self.api.get_if_there(Pull, path)
        return pull.html_url if pull else None

    async def candidates(self, wanted: Wanted) -> AsyncIterator[Issue | None]:
        async for each in self.api.each(
            list[Listed],
            f"{self.repo}/issues",
            state="open",
            type="issues",
            labels=wanted.joined_labels,
            milestones=wanted.milestone,
            assigned_by=wanted.assignee,
            q=wanted.search,
        ):
            yield each.issue
