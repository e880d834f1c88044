"""One sign-in, from the client that begins it to the token that the same client collects.

The client keeps a secret and sends its digest. The person who signs in gets a code, and only both
together give a token: a link alone wins nothing, whoever sent it or saw it. Until the provider has
vouched for someone nothing is stored, as the flow's `state` carries all of it, encrypted.
"""

import base64
import hashlib
import secrets
from datetime import timedelta

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel, Field
from sqlmodel import Session, col, delete

from grafthost.common.folders import digest
from grafthost.errors import NotFound, Unauthorized
from grafthost.ledger import tokens
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Token, now
from grafthost.ledger.tables.access import SignIn
from grafthost.settings import Settings
from grafthost.sign_in.admission import admit
from grafthost.sign_in.issuer import Issuer

CALLBACK = "/auth/callback"
PATIENCE = timedelta(minutes=10)
_AGAIN = "begin again with `graft login`, or on the sign-in page"


class _State(BaseModel):
    challenge: str
    team: str | None
    nonce: str = Field(default_factory=lambda: secrets.token_urlsafe(16))
    verifier: str = Field(default_factory=lambda: secrets.token_urlsafe(32))


class Desk:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings, self._ledger = settings, ledger
        self._issuer = Issuer(settings.oidc, (settings.public_url or "").rstrip("/") + CALLBACK)
        self._cipher = Fernet(base64.urlsafe_b64encode(ledger.signer.derive("sign-in")))

    @property
    def is_open(self) -> bool:
        return bool(self._settings.oidc.issuer and self._settings.public_url)

    async def begin(self, challenge: str, team: str | None) -> str:
        """Where to send the person. The challenge is the SHA-256 of the client's secret."""
        if not self.is_open:
            raise NotFound(
                "this host has no sign-in, which needs `[oidc]` and `public_url`; "
                "ask its operator for a token"
            )
        state = _State(challenge=challenge, team=team)
        sealed = self._cipher.encrypt(state.model_dump_json().encode()).decode()
        return await self._issuer.authorization_url(sealed, state.nonce, state.verifier)

    async def receive(self, sealed: str, code: str) -> tuple[SignIn, str]:
        """The person is back from the provider: who they are, and their code."""
        state = self._opened(sealed)
        claims = await self._issuer.claims(code, state.nonce, state.verifier)
        name, role, team = admit(self._settings.oidc, claims, state.team)
        own_code = secrets.token_hex(10)
        key, until = digest(state.challenge, own_code), now() + PATIENCE
        waiting = SignIn(digest=key, name=name, role=role, team=team, expires_at=until)
        await self._ledger.write(_keep, waiting)
        return waiting, own_code

    async def collect(self, secret: str, code: str) -> tuple[Token, str]:
        key = digest(challenge_for(secret), code.strip())
        return await self._ledger.write(_collect, key, timedelta(hours=self._settings.oidc.hours))

    def began_with(self, sealed: str, secret: str) -> bool:
        return self._opened(sealed).challenge == challenge_for(secret)

    def _opened(self, sealed: str) -> _State:
        try:
            opened = self._cipher.decrypt(sealed.encode(), int(PATIENCE.total_seconds()))
        except InvalidToken:
            raise Unauthorized(
                f"this sign-in is too old, or did not begin here; {_AGAIN}"
            ) from None
        return _State.model_validate_json(opened)


def challenge_for(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _keep(session: Session, waiting: SignIn) -> None:
    session.exec(delete(SignIn).where(col(SignIn.expires_at) < now()))
    session.add(waiting)


def _collect(session: Session, key: str, lifetime: timedelta) -> tuple[Token, str]:
    waiting = session.get(SignIn, key, with_for_update=True)
    if waiting is None or waiting.expires_at < now():
        raise Unauthorized(f"that code is wrong, used or too old; {_AGAIN}")
    session.delete(waiting)
    token = Token(
        name=waiting.name, role=waiting.role, team=waiting.team, expires_at=now() + lifetime
    )
    return token, tokens.issue(session, token, "token.sign_in", by=token.name)
