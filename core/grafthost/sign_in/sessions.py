"""Browsers' sessions, and the one-time links that begin them. Only digests are stored."""

import secrets
from datetime import timedelta

from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.errors import Unauthorized
from grafthost.ledger import audit, tokens
from grafthost.ledger.tables import BrowserKey, Token, now

LIFETIMES = {"session": timedelta(days=7), "link": timedelta(minutes=15)}


def begin(session: Session, token: Token, *, owns_token: bool = False) -> str:
    """The secret for a cookie. The local token gets a stored twin, which an admin can revoke."""
    if not token.digest:
        token, owns_token = Token(name=token.name, role=token.role), True
        tokens.issue(session, token, "token.sign_in", by=token.name)
        session.flush()
    with audit.acting(token.name, token.id):
        audit.record(session, "session.begin", token.id, team=token.team)
    return _add(session, "session", token.id, owns_token=owns_token)


def token_of(session: Session, secret: str) -> Token | None:
    key = session.get(BrowserKey, digest("session", secret))
    return session.get(Token, key.token_id) if key and key.expires_at > now() else None


def end(session: Session, secret: str) -> None:
    if key := session.get(BrowserKey, digest("session", secret), with_for_update=True):
        _remove(session, key)


def offer_link(session: Session, token: Token) -> str:
    return _add(session, "link", token.id if token.digest else None)


def offer_first_link(session: Session) -> str | None:
    """Only while nobody has a token, so that a host in use leaves no link in its logs."""
    return None if session.exec(select(Token.id).limit(1)).first() else _add(session, "link", None)


def follow_link(session: Session, code: str, local: Token) -> str:
    key = session.get(BrowserKey, digest("link", code), with_for_update=True)
    if key is None or key.expires_at <= now():
        raise Unauthorized("that link is used or too old; `graft web` prints another")
    session.delete(key)
    return begin(session, session.get_one(Token, key.token_id) if key.token_id else local)


def _add(session: Session, kind: str, token_id: str | None, *, owns_token: bool = False) -> str:
    stale = select(BrowserKey).where(col(BrowserKey.expires_at) < now())
    for key in session.exec(stale.with_for_update(skip_locked=True)).all():
        _remove(session, key)
    secret = secrets.token_urlsafe(32)
    session.add(
        BrowserKey(
            digest=digest(kind, secret),
            token_id=token_id,
            owns_token=owns_token,
            expires_at=now() + LIFETIMES[kind],
        )
    )
    return secret


def _remove(session: Session, key: BrowserKey) -> None:
    session.delete(key)
    session.flush()
    if key.owns_token and key.token_id:
        tokens.revoke(session, key.token_id)
