"""From a forge's open issues to goals, each of which ends in a pull request that closes one."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlmodel import Session, col, select

from grafthost.addresses import Address
from grafthost.door.models import Models
from grafthost.errors import GraftError, NotFound
from grafthost.folders import digest
from grafthost.forges import Forges
from grafthost.forges.issues import Issue, Wanted
from grafthost.forges.text import one_line
from grafthost.goals.conductor import Conductor
from grafthost.goals.shapes import Document, Goal, Line
from grafthost.goals.triage import MODEL, Triage, triage
from grafthost.graphs.steps import Shell
from grafthost.ledger.database import Ledger
from grafthost.ledger.journal import Usage
from grafthost.ledger.leases import lease
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Run, TrackedIssue
from grafthost.prompts.consulting import Consultation
from grafthost.repos.sources import Source
from grafthost.settings import Settings
from grafthost.settings.budgets import Quantity
from grafthost.signals.text import shortened

AT_ONCE = 8
TITLE_CHARACTERS, BODY_CHARACTERS = 300, 30_000


class Selection(Wanted):
    # These alone, whatever triage makes of them.
    numbers: list[Annotated[int, Field(gt=0)]] = Field([], max_length=100)
    again: bool = False  # also those of `numbers` whose goal has ended
    limit: int = Field(10, ge=1, le=100)  # of the goals that are started
    dry_run: bool = False
    # For each goal.
    check: Shell | None = None
    dollars: Quantity | None = None
    model: Line | None = None
    worker: Line | None = None


class Item(BaseModel):
    number: int
    url: str
    title: str
    triage: Triage | None = None
    error: str | None = None
    state: Literal[
        "started", "would_start", "under_way", "ended", "over_limit", "passed_over", "failed"
    ] = "passed_over"
    run: str | None = None


class Round(BaseModel):
    items: list[Item]  # in the order in which they are taken
    usage: Usage  # of triage


class Issues:
    def __init__(
        self, ledger: Ledger, models: Models, settings: Settings, forges: Forges, goals: Conductor
    ) -> None:
        self._ledger = ledger
        self._models = models
        self._settings = settings
        self._forges = forges
        self._goals = goals

    async def take(self, source: Source, selection: Selection) -> Round:
        """Triage what is new or was edited, and start what is ready."""
        self._models.choose(MODEL)
        issues = await self._fetch(source, selection)
        repo = digest(source.team, Address.of(source.url).repo)
        consultation = Consultation(self._ledger, self._models, self._settings, source.team)
        room = asyncio.Semaphore(AT_ONCE)

        async def assess(issue: Issue) -> Item:
            async with room:
                return await self._assess(repo, issue, selection, consultation)

        async with lease(self._ledger, f"issues {repo}"):
            items = await asyncio.gather(*map(assess, issues.values()))
            items.sort(key=lambda item: (not item.triage, item.triage and item.triage.rank))
            due = [item for item in items if item.state == "would_start"]
            for item in due[selection.limit :]:
                item.state = "over_limit"
            for item in () if selection.dry_run else due[: selection.limit]:
                await self._start(source, repo, issues[item.number], item, selection)
        return Round(items=items, usage=consultation.usage)

    async def _fetch(self, source: Source, selection: Selection) -> dict[int, Issue]:
        if selection.again and not selection.numbers:
            raise GraftError("name the issues to start again: --issue NUMBER --again")
        forge = await self._forges.of(source)
        found = {each.number: each for each in await forge.issues(selection)}
        if missing := [number for number in selection.numbers if number not in found]:
            raise NotFound(f"#{missing[0]} is not among the open issues that were asked for")
        return {
            number: self._trimmed(found[number], source.team)
            for number in selection.numbers or found
        }

    def _trimmed(self, issue: Issue, team: str) -> Issue:
        """Triage and the goal get the same text, so nothing reaches a goal unexamined."""
        title, body = self._models.secrets.redact([issue.title, issue.body], team)
        return issue._replace(
            title=shortened(title, TITLE_CHARACTERS), body=shortened(body, BODY_CHARACTERS)
        )

    async def _assess(
        self, repo: str, issue: Issue, selection: Selection, consultation: Consultation
    ) -> Item:
        item = Item(number=issue.number, url=issue.url, title=issue.title)
        tracked, status = await self._ledger.read(_tracked, repo, issue.number)
        if tracked:
            item.triage, item.run = Triage.model_validate(tracked.triage), tracked.run_id
        if item.run and (status in UNENDED or not selection.again):
            item.state = "under_way" if status in UNENDED else "ended"
            return item
        text = digest(issue.title, issue.body, sorted(issue.labels))
        if not (item.triage and tracked and tracked.digest == text):
            try:
                item.triage = await triage(consultation, issue)
            except GraftError as error:
                item.state, item.triage, item.error = "failed", None, str(error)
                return item
            await self._note(repo, issue.number, digest=text, triage=item.triage.model_dump())
        if item.triage.verdict == "ready" or selection.numbers:
            item.state = "would_start"
        return item

    async def _start(
        self, source: Source, repo: str, issue: Issue, item: Item, selection: Selection
    ) -> None:
        assert item.triage
        goal = Goal(
            text=f"Resolve issue {issue.number}: {one_line(issue.title, TITLE_CHARACTERS)}",
            documents=[Document(name=f"issue-{issue.number}.md", text=issue.body)],
            closes=issue.number,
            **selection.model_dump(include={"check", "dollars", "model", "worker"}),
        )
        # So a host that dies before it notes the run is given the same one next time.
        identity = f"issue {issue.number} after {item.run}"
        run = await self._goals.start(source, goal, identity, suspicion=item.triage.suspicion)
        await self._note(repo, issue.number, run_id=run.id)
        item.state, item.run = "started", run.id

    async def _note(self, repo: str, number: int, **news: Any) -> None:
        def note(session: Session) -> None:
            key: dict[str, Any] = {"repo": repo, "number": number}
            tracked = session.get(TrackedIssue, key) or TrackedIssue(**key)
            session.add(tracked.sqlmodel_update(news))

        await self._ledger.write(note)


def _tracked(session: Session, repo: str, number: int) -> tuple[TrackedIssue | None, str | None]:
    """With the status of its goal."""
    query = select(TrackedIssue, Run.status).filter_by(repo=repo, number=number)
    found = session.exec(query.outerjoin(Run, col(Run.id) == TrackedIssue.run_id)).first()
    return found or (None, None)
