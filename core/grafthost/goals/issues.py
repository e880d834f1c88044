"""From a forge's open issues to goals, each of which ends in a pull request that closes one."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlmodel import Session, col, select

from grafthost.common.addresses import Address
from grafthost.common.folders import digest
from grafthost.common.text import shortened
from grafthost.door.models import Models
from grafthost.errors import GraftError, NotFound
from grafthost.forges import Forges
from grafthost.forges.issues import Issue, Wanted
from grafthost.forges.text import short_line
from grafthost.goals import progress
from grafthost.goals.conductor import Conductor
from grafthost.goals.shapes import SOURCE, Document, Goal, Line
from grafthost.goals.triage import MODEL, Triage, triage
from grafthost.graphs.steps import Shell
from grafthost.ledger.database import Ledger
from grafthost.ledger.journal import Usage
from grafthost.ledger.leases import lease
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Agent, Run, TrackedIssue
from grafthost.prompts.consulting import Consultation
from grafthost.repos.sources import Source
from grafthost.settings import Settings
from grafthost.settings.budgets import Quantity

AT_ONCE = 8
TRIAGES_PER_GOAL = 5  # so that the limit bounds what a round costs, too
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

    @property
    def terms(self) -> dict[str, Any]:
        return self.model_dump(include={"check", "dollars", "model", "worker"})


class Item(BaseModel):
    number: int
    url: str
    title: str
    triage: Triage | None = None
    error: str | None = None
    state: Literal[
        "started",
        "would_start",
        "under_way",
        "ended",
        "over_limit",
        "passed_over",
        "untriaged",
        "failed",
    ] = "untriaged"
    run: str | None = None
    outcome: str | None = None  # of a goal that has ended
    other_terms: dict[str, Any] = {}  # of a goal under way, where they are not those asked for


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

        async def assess(item: Item) -> None:
            async with room:
                await self._triage(repo, issues[item.number], item, consultation)

        async with lease(self._ledger, f"issues {repo}"):
            items = await self._ledger.read(_recall, source, repo, issues, selection)
            unread = [item for item in items if item.state == "untriaged"]
            most = len(selection.numbers) or selection.limit * TRIAGES_PER_GOAL
            await asyncio.gather(*map(assess, unread[:most]))
            items.sort(key=lambda item: (not item.triage, item.triage and item.triage.rank))
            due = [
                item
                for item in items
                if item.state == "passed_over"
                and (selection.numbers or (item.triage and item.triage.verdict == "ready"))
            ]
            for place, item in enumerate(due):
                item.state = "would_start" if place < selection.limit else "over_limit"
            for item in () if selection.dry_run else due[: selection.limit]:
                await self._start(source, repo, issues[item.number], item, selection)
        return Round(items=items, usage=consultation.usage)

    async def _fetch(self, source: Source, selection: Selection) -> dict[int, Issue]:
        if selection.again and not selection.numbers:
            raise GraftError("name the issues to start again: --issue NUMBER --again")
        forge = await self._forges.of(source)
        if selection.numbers and not selection.search:  # of which only a listing can judge
            named = [await forge.issue(number) for number in selection.numbers]
            listed = [each for each in named if each and selection.admits(each)]
        else:
            listed = await forge.issues(selection)
        found = {each.number: each for each in listed}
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

    async def _triage(
        self, repo: str, issue: Issue, item: Item, consultation: Consultation
    ) -> None:
        try:
            item.state, item.triage = "passed_over", await triage(consultation, issue)
        except GraftError as error:
            item.state, item.error = "failed", str(error)
            return
        await self._note(repo, issue.number, digest=_text(issue), triage=item.triage.model_dump())

    async def _start(
        self, source: Source, repo: str, issue: Issue, item: Item, selection: Selection
    ) -> None:
        assert item.triage
        goal = Goal(
            text=f"Resolve issue {issue.number}: {short_line(issue.title, TITLE_CHARACTERS)}",
            documents=[Document(name=f"issue-{issue.number}.md", text=issue.body)],
            closes=issue.number,
            **selection.terms,
        )
        try:
            run = await self._goals.start(source, goal, suspicion=item.triage.suspicion)
        except GraftError as error:
            item.state, item.error = "failed", str(error)
            return
        await self._note(repo, issue.number, run_id=run.id)
        item.state, item.run, item.outcome = "started", run.id, None

    async def _note(self, repo: str, number: int, **news: Any) -> None:
        def note(session: Session) -> None:
            key: dict[str, Any] = {"repo": repo, "number": number}
            tracked = session.get(TrackedIssue, key) or TrackedIssue(**key)
            session.add(tracked.sqlmodel_update(news))

        await self._ledger.write(note)


def _text(issue: Issue) -> str:
    return digest(issue.title, issue.body, sorted(issue.labels))


def _recall(
    session: Session, source: Source, repo: str, issues: dict[int, Issue], selection: Selection
) -> list[Item]:
    """Each issue as earlier rounds left it. One that is free to start is as yet passed over."""
    rows = session.exec(select(TrackedIssue).filter_by(repo=repo))
    known, goals = {each.number: each for each in rows}, _goals_by_issue(session, source)
    asked = selection.terms | {"ref": source.ref, "path": source.path}
    items = []
    for number, issue in issues.items():
        items.append(item := Item(number=number, url=issue.url, title=issue.title))
        if tracked := known.get(number):
            item.triage, item.run = Triage.model_validate(tracked.triage), tracked.run_id
        if run := goals.get(number):
            item.run = run.id
            item.outcome = None if run.status in UNENDED else progress.outcome(run)
        if run and run.status in UNENDED:
            had = run.event["payload"] | {"path": session.get_one(Agent, run.agent_id).path}
            item.state = "under_way"
            item.other_terms = {
                key: had[key] for key in asked if asked[key] not in (None, "", had[key])
            }
        elif item.run and not selection.again:
            item.state = "ended"
        elif tracked and tracked.digest == _text(issue):
            item.state = "passed_over"
        else:
            item.triage = None
    return items


def _goals_by_issue(session: Session, source: Source) -> dict[int, Run]:
    """One that is under way, or else the latest. A revision, retry or fork is a run of its own."""
    guests = session.exec(select(Agent).filter_by(team=source.team, registered=False))
    ids = [each.id for each in guests if Address.of(each.url).repo == Address.of(source.url).repo]
    roots = select(Run).where(col(Run.agent_id).in_(ids), col(Run.parent_id).is_(None))
    ordered = session.exec(roots.order_by(col(Run.status).in_(UNENDED), Run.id))
    goals = (each for each in ordered if each.event["source"] == SOURCE)
    return {each.event["payload"]["closes"]: each for each in goals}
