"""Registered agents, and what is known of their health."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, exists, literal
from sqlmodel import Session, and_, col, delete, select, update

from grafthost.common.formats import suggest
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.errors import Conflict, GraftError, NotFound
from grafthost.ledger import audit
from grafthost.ledger.database import add_unless_present, get
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Agent, Approval, Run, Snapshot

_FOR_RUNS = "runs of "
_BY_NAME = select(Agent).where(Agent.name == bindparam("name"))


def register(session: Session, agent: Agent) -> Agent:
    same = (col(Agent.name) == agent.name) & (col(Agent.team) == agent.team)
    stored = add_unless_present(session, agent, same)
    if stored is not agent and agent.registered:
        raise Conflict(f"an agent is already named {agent.name!r}; choose another name")
    if agent.registered:
        where = agent.model_dump(include={"url", "ref", "path", "entry"}, exclude_defaults=True)
        audit.record(session, "agent.add", agent.name, team=agent.team, **where)
    return stored


def listed(session: Session, team: str | None = None) -> list[Agent]:
    query = select(Agent).where(Agent.registered).order_by(Agent.name, Agent.team)
    return list(session.exec(query.where(Agent.team == team) if team else query))


def named(session: Session, name: str, team: str | None = None) -> Agent:
    """With no team, the default team's comes first, so no other team can take over its name."""
    alike = session.exec(_BY_NAME, params={"name": name}).all()
    own = [agent for agent in alike if agent.team == (team or DEFAULT_TEAM)]
    match own if own or team else alike:
        case [agent]:
            return agent
        case []:
            known = [agent.name for agent in listed(session, team)]
            raise NotFound(f"there is no agent {name!r}; {suggest(name, known)}")
        case several:
            teams = " and ".join(sorted(agent.team for agent in several))
            raise GraftError(f"the teams {teams} each have an agent {name!r}; choose with --team")


def remove(session: Session, id: str) -> None:
    agent = get(session, Agent, id, lock=True)
    session.delete(agent)
    keep_snapshots(session, id, {})
    audit.record(session, "agent.remove", agent.name, team=agent.team)


def change_grants(
    session: Session, id: str, change: Callable[[dict[str, Any]], dict[str, Any]]
) -> Agent:
    agent = get(session, Agent, id, lock=True)
    before, agent.grants = agent.grants, change(agent.grants)
    given = {kind: new for kind in agent.grants if (new := _news(kind, before, agent.grants))}
    taken: dict[str, Any] = {
        kind: old for kind in before if (old := _gone(kind, before, agent.grants))
    }
    if given:
        audit.record(session, "grant.add", agent.name, team=agent.team, **given)
    if taken:
        audit.record(session, "grant.revoke", agent.name, team=agent.team, **taken)
    return agent


def _news(kind: str, before: dict[str, Any], after: dict[str, Any]) -> Any:
    old, new = before.get(kind, ()), after[kind]
    if not isinstance(new, dict):
        return [each for each in new if each not in old]
    news = {name: terms for name, terms in new.items() if name not in old or old[name] != terms}
    return list(news) if kind == "variables" else news  # a value may be a secret by mistake


def _gone(kind: str, before: dict[str, Any], after: dict[str, Any]) -> list[Any]:
    return [each for each in before[kind] if each not in after.get(kind, ())]


def note_needs(session: Session, id: str, needs: dict[str, Any]) -> None:
    session.exec(update(Agent).where(col(Agent.id) == id).values(needs=needs))


def note_head(session: Session, id: str, seen_at: datetime, **found: str | None) -> bool:
    """Record what a ref check found, unless that or a later finding is already recorded."""
    agent = session.get(Agent, id, with_for_update=True)
    if agent is None or agent.head_seen_at > seen_at or agent.condition == found["condition"]:
        return False
    agent.sqlmodel_update({**found, "head_seen_at": seen_at})
    return True


def promote(
    session: Session,
    id: str,
    seen_at: datetime,
    release: dict[str, Any],
    packs: dict[str, bytes],
    proven: bool,
) -> None:
    """Last good is the newest release that completed a run; until one has, the newest to load."""
    agent = session.get(Agent, id, with_for_update=True)
    if agent is None or agent.pinned or (agent.proven, agent.last_good_seen_at) > (proven, seen_at):
        return
    agent.last_good, agent.proven, agent.last_good_seen_at = release, proven, seen_at
    keep_snapshots(session, id, packs)


def keep_snapshots(session: Session, owner: str, packs: dict[str, bytes]) -> None:
    """Make these the only commits kept for this owner."""
    session.exec(delete(Snapshot).where(col(Snapshot.owner) == owner))
    session.add_all(
        Snapshot(owner=owner, commit=commit, pack=pack) for commit, pack in packs.items()
    )


def snapshot(session: Session, commit: str, team: str) -> bytes | None:
    owner = col(Snapshot.owner)
    is_the_teams = exists().where(
        col(Agent.team) == team, owner.endswith(col(Agent.id))
    ) | exists().where(col(Approval.team) == team, owner == Approval.id)
    return session.exec(
        select(Snapshot.pack).where(Snapshot.commit == commit, is_the_teams)
    ).first()


def holds_for_runs(session: Session, agent_id: str, commit: str) -> bool:
    query = select(Snapshot.commit).where(
        Snapshot.owner == _FOR_RUNS + agent_id, Snapshot.commit == commit
    )
    return session.exec(query).first() is not None


def keep_for_runs(session: Session, agent_id: str, packs: dict[str, bytes]) -> None:
    for commit, pack in packs.items():
        kept = Snapshot(owner=_FOR_RUNS + agent_id, commit=commit, pack=pack)
        add_unless_present(
            session, kept, and_(Snapshot.owner == kept.owner, Snapshot.commit == commit)
        )


def release_for_runs(session: Session) -> None:
    """Drop what was kept for the runs of agents that have none left unended."""
    needed = select(literal(_FOR_RUNS) + Run.agent_id).where(col(Run.status).in_(UNENDED))
    owner = col(Snapshot.owner)
    session.exec(delete(Snapshot).where(owner.startswith(_FOR_RUNS), owner.not_in(needed)))
