"""API tokens. Only their digests are stored."""

import secrets

from sqlalchemy import bindparam
from sqlmodel import Session, select

from grafthost.common.folders import digest
from grafthost.ledger import audit
from grafthost.ledger.database import get
from grafthost.ledger.tables import Token

_BY_DIGEST = select(Token).where(Token.digest == bindparam("digest"))


def new_secret() -> str:
    return f"graft_{secrets.token_urlsafe(32)}"


def issue(
    session: Session, token: Token, action: str = "token.create", by: str | None = None
) -> str:
    """Store the token, and return its secret."""
    secret = new_secret()
    token.digest = digest(secret)
    session.add(token)
    terms = token.model_dump(include={"name", "role", "expires_at"}, exclude_none=True)
    audit.record(session, action, token.id, team=token.team, by=by, **terms)
    return secret


def revoke(session: Session, id: str) -> None:
    token = get(session, Token, id, lock=True)
    session.delete(token)
    audit.record(session, "token.revoke", id, team=token.team, name=token.name)


def find(session: Session, secret: str) -> Token | None:
    return session.exec(_BY_DIGEST, params={"digest": digest(secret)}).first()
