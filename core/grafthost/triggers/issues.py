"""Polls a forge for new issues and comments, and tells of them as its webhooks would."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any

from grafthost.errors import GraftError
from grafthost.forges import Forges
from grafthost.forges import github as github_api
from grafthost.forges import gitlab as gitlab_api
from grafthost.forges.api import segment
from grafthost.ledger.tables import now
from grafthost.repos.sources import Source
from grafthost.triggers import github, gitlab
from grafthost.triggers.options import Line
from grafthost.triggers.payloads import at, text_at
from grafthost.triggers.source import Endpoint, Found, Happening, PolledSource, Polling

# A forge may list a thing some time after it is dated, and GitLab is a minute late to date one.
OVERLAP = timedelta(minutes=2)
Page = list[dict[str, Any]]
Item = tuple[Any, Happening | None]  # as the API gave it, and as an event


class Repo(Polling):
    repo: Line  # its URL


class Issues(PolledSource[Repo]):
    name = "issues"
    options = Repo
    needs_secret = False
    events = ("issue", "issue_comment", "issues", "note")

    def __init__(self, forges: Forges) -> None:
        self._forges = forges

    def check(self, hook: Endpoint[Repo]) -> None:
        if "://" not in hook.options.repo or Source.of(hook.options.repo).is_local:
            raise GraftError("`repo` must be a URL, such as https://github.com/owner/name")

    def instructions(self, hook: Endpoint[Repo]) -> str:
        return "New issues and comments start runs. The repo's git token must be able to read them."

    async def poll(self, hook: Endpoint[Repo], cursor: dict[str, Any]) -> Found:
        repo = hook.options.repo
        forge = await self._forges.of(Source.of(repo).model_copy(update={"team": hook.team}))
        if cursor.get("repo") != repo:
            start = _written(now())
            return Found([], {"repo": repo, "since": start, "seen": None}, has_more=True)
        since = datetime.fromisoformat(cursor["since"])
        if isinstance(forge, gitlab_api.GitLab):
            items = [each async for each in _of_gitlab(forge, since - OVERLAP)]
        elif isinstance(forge, github_api.GitHub):
            items = [each async for each in _of_github(forge, since - OVERLAP)]
        else:
            raise GraftError(f"issues cannot be polled on a forge of the kind {forge.kind}")
        items.sort(key=lambda item: _time(item[0], "created_at"))
        recent = {
            happening.identity: (created, happening)
            for raw, happening in items
            if happening and (created := _time(raw, "created_at")) >= since - OVERLAP
        }
        seen = cursor["seen"]
        if seen is None:
            seen = [id for id, (created, _) in recent.items() if created < since]
        new = [happening for id, (_, happening) in recent.items() if id not in seen]
        # By the forge's clock, which may differ from the host's.
        reached = max([since, *(_time(raw, "updated_at") for raw, _ in items)])
        return Found(new, cursor | {"since": _written(reached), "seen": sorted({*recent})})


async def _of_github(forge: github_api.GitHub, since: datetime) -> AsyncIterator[Item]:
    repository, issues = {"full_name": "/".join(forge.path)}, {}

    def item(raw: Any, kind: str, **fields: Any) -> Item:
        payload = {**fields, "repository": repository, "sender": at(raw, "user")}
        identity = f"{repository['full_name']} {kind} {at(raw, 'id')}"
        return raw, github.happening(forge.kind, kind, payload, identity)

    listed = {"since": _written(since)}
    async for issue in forge.api.each(Page, f"{forge.repo}/issues", state="all", **listed):
        issues[text_at(issue, "number")] = issue
        is_issue = not at(issue, "pull_request")
        yield item(issue, "issues", action="opened", issue=issue) if is_issue else (issue, None)
    async for comment in forge.api.each(Page, f"{forge.repo}/issues/comments", **listed):
        url = text_at(comment, "issue_url") or text_at(comment, "pull_request_url")
        if (number := url.rpartition("/")[2]) not in issues:
            issues[number] = await forge.api.get(dict, f"{forge.repo}/issues/{segment(number)}")
        yield item(
            comment, "issue_comment", action="created", issue=issues[number], comment=comment
        )


async def _of_gitlab(forge: gitlab_api.GitLab, since: datetime) -> AsyncIterator[Item]:
    project = {"path_with_namespace": "/".join(forge.path)}

    def item(raw: Any, kind: str, own: dict[str, Any], **fields: Any) -> Item:
        payload = {"object_kind": kind, "object_attributes": raw | own, **fields}
        payload |= {"project": project, "user": at(raw, "author")}
        return raw, gitlab.happening(payload, f"{forge.project} {kind} {at(raw, 'id')}")

    async for issue in forge.api.each(
        Page, f"{forge.project}/issues", updated_after=_written(since)
    ):
        yield item(issue, "issue", {"action": "open"})
        path = f"{forge.project}/issues/{segment(text_at(issue, 'iid'))}/notes"
        async for note in forge.api.each(Page, path, order_by="created_at", sort="desc"):
            if _time(note, "created_at") < since:
                break
            if not at(note, "system"):
                own = {"action": "create", "note": at(note, "body")}
                yield item(note, "note", own, issue=issue)


def _time(raw: Any, key: str) -> datetime:
    return datetime.fromisoformat(text_at(raw, key))


def _written(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
