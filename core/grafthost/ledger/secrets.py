"""Secrets that agents can be granted. The ledger only ever holds them sealed."""

from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, delete, select

from grafthost.common.formats import suggest
from grafthost.errors import NotFound
from grafthost.ledger import audit
from grafthost.ledger.tables import Agent, OAuthTokens, Secret
from grafthost.ledger.vault import sealed_columns


def put(session: Session, secret: Secret) -> Secret:
    audit.record(session, "secret.set", secret.name, team=secret.team, reference=secret.reference)
    return session.merge(secret)


def find(session: Session, team: str, name: str) -> Secret | None:
    return session.get(Secret, (team, name))


def remove(session: Session, team: str, name: str) -> None:
    if not (secret := find(session, team, name)):
        raise NotFound(f"there is no secret {name!r}; {suggest(name, names(session, team))}")
    audit.record(session, "secret.remove", name, team=team)
    session.delete(secret)
    session.exec(delete(OAuthTokens).filter_by(team=team, name=name))


def listed(session: Session, team: str | None = None) -> list[Secret]:
    query = select(Secret).order_by(Secret.team, Secret.name)
    return list(session.exec(query.filter_by(team=team) if team else query))


def names(session: Session, team: str) -> list[str]:
    return list(session.exec(select(Secret.name).where(Secret.team == team)))


def everything(session: Session) -> list[tuple[str | None, str]]:
    """Each sealed value in any table, with its team if it has one."""
    agents, found = Agent.metadata.tables["agents"].c, []
    for column in sealed_columns():
        own = column.table.c
        team: Any = own.get("team", sa.null())
        if "team" not in own and "agent_id" in own:
            team = sa.select(agents.team).where(agents.id == own.agent_id).scalar_subquery()
        rows = session.connection().execute(sa.select(team, column).where(column.is_not(None)))
        found += [(owner, value) for owner, value in rows]
    return found
