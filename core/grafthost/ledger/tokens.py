"""API tokens. Only their digests are stored."""

import secrets

from sqlalchemy import bindparam
from sqlmodel import Session, select

from grafthost.folders import digest
from grafthost.ledger.database import add
from grafthost.ledger.tables import Role, Token

_BY_DIGEST = select(Token).where(Token.digest == bindparam("digest"))


def new_secret() -> str:
    return f"graft_{secrets.token_urlsafe(32)}"


def create(session: Session, name: str, role: Role) -> tuple[Token, str]:
    secret = new_secret()
    return add(session, Token(name=name, role=role, digest=digest(secret))), secret


def find(session: Session, secret: str) -> Token | None:
    return session.exec(_BY_DIGEST, params={"digest": digest(secret)}).first()
