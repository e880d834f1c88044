"""What a team has asked its heartbeat to look at."""

from collections.abc import Container
from dataclasses import dataclass, field

from sqlmodel import Session, col, select

from grafthost.budgets.amounts import figure
from grafthost.errors import GraftError
from grafthost.forges import Forges
from grafthost.forges.issues import Wanted
from grafthost.forges.text import short_line
from grafthost.heartbeat.checks import ago
from grafthost.heartbeat.flags import Flag, mark
from grafthost.ledger import agents
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Run, RunStatus
from grafthost.repos.sources import Source
from grafthost.repos.store import GitStore
from grafthost.settings.heartbeat import Watch

TITLES_SHOWN = 3
Found = tuple[str, list[object]] | None  # what to say, and its causes


def source_of(watch: Watch, team: str) -> Source:
    return Source.of(watch.repo, watch.ref).model_copy(update={"team": team})


@dataclass
class Lookout:
    """For one beat."""

    ledger: Ledger
    git: GitStore
    forges: Forges
    team: str
    heads: dict[str, str]  # as the last beat saw them
    told: Container[str]  # the causes that are not new
    seen: dict[str, str] = field(default_factory=dict)

    async def look_at(self, watch: Watch) -> Flag | None:
        """A watch that cannot be looked at is a flag too, or silence would pass for good news."""
        try:
            found = await self._find(watch)
        except GraftError as error:
            found = f"{watch.repo or watch.agent} cannot be watched: {error}", [error.kind]
        if found is None:
            return None
        text, causes = found
        said = ": ".join(filter(None, [watch.note, text]))
        return Flag.of("watch", said, *(_cause(watch, each) for each in causes))

    async def _find(self, watch: Watch) -> Found:
        if watch.agent:
            return await self.ledger.read(_silence, self.team, watch.agent, watch.quiet_hours)
        if not watch.repo:
            return "", ["reminder"]
        source = source_of(watch, self.team)
        if watch.labels is None:
            return await self._commits(source)
        return await self._issues(watch, source, watch.labels)

    async def _commits(self, source: Source) -> Found:
        name = " ".join(filter(None, [source.url, source.ref]))
        if before := self.heads.get(name):
            self.seen.setdefault(name, before)  # in case the remote is away
        commit = self.seen[name] = (await self.git.resolve(source)).commit
        if before in (None, commit):
            return None
        return f"{name} moved from {before:.10} to {commit:.10}", [commit]

    async def _issues(self, watch: Watch, source: Source, labels: list[str]) -> Found:
        if not (issues := await (await self.forges.of(source)).issues(Wanted(labels=labels))):
            return None
        new = [
            each for each in issues if mark("watch", _cause(watch, each.number)) not in self.told
        ]
        shown = (new or issues)[-TITLES_SHOWN:]
        titles = "; ".join(f"#{each.number} {short_line(each.title, 80)}" for each in shown)
        labelled = f" labelled {' and '.join(labels)}" * bool(labels)
        count = figure("open issues", len(issues))
        text = f"{source.url} has {count}{labelled}, among them {titles}"
        return text, [each.number for each in issues]


def _cause(watch: Watch, found: object) -> object:
    return watch.model_dump_json(exclude_defaults=True), found


def _silence(session: Session, team: str, name: str, hours: float) -> Found:
    agent = agents.named(session, name, team)
    successes = select(Run).filter_by(agent=name, agent_id=agent.id, status=RunStatus.SUCCEEDED)
    real = successes.where(col(Run.forked_from).is_(None))
    last = session.exec(real.order_by(col(Run.id).desc()).limit(1)).first()
    if ((last and last.finished_at) or agent.created_at) > ago(hours):
        return None
    return f"{name} has had no run succeed in {hours:g} h", [last and last.id]
