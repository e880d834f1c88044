"""Each team's secrets, and all the values that must never be shown."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

from grafthost.common.concurrency import Background
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.errors import GraftError, Unavailable
from grafthost.ledger import secrets
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Secret
from grafthost.secrets.inference import found_in, parts_of
from grafthost.secrets.references import References
from grafthost.secrets.stores import BUILT_IN, SecretStore
from grafthost.secrets.values import Redactor, as_meant
from grafthost.settings import Settings

MAX_REMEMBERED = 256
T = TypeVar("T")
Owned = tuple[str | None, str]  # a team, or None for the host, and a value
log = logging.getLogger(__name__)


class Secrets:
    def __init__(
        self, ledger: Ledger, settings: Settings, stores: Iterable[SecretStore] = BUILT_IN
    ) -> None:
        self._ledger = ledger
        self._references = References(stores, settings.secrets, self.redact)
        own = {*found_in([settings.model_dump(), dict(os.environ)]), *ledger.vault.master.texts()}
        self._own: set[Owned] = {(None, value) for value in own}
        self._stored: set[Owned] = set()
        self._remembered: deque[Owned] = deque(maxlen=MAX_REMEMBERED)
        self._opened: dict[str, str] = {}
        self._tried: set[str] = set()
        self._owned: set[Owned] = set()
        self._redactors: dict[str | None, Redactor] = {}
        self._background = Background()
        self._gather()

    async def value(self, team: str, name: str) -> str | None:
        """As the database has it now. A reference that cannot be read raises Unavailable."""
        secret = await self._ledger.look_up(secrets.find, team, name)
        if secret is None:
            return None
        if secret.reference:
            value = await self._references.value(secret.reference)
        else:
            value = self._open(secret.sealed or "")
        self.remember(value, team)
        return value

    async def put(self, team: str, name: str, value: str) -> Secret:
        value = as_meant(value)
        self.remember(value, team)
        sealed = await asyncio.to_thread(self._ledger.vault.seal, value)
        return await self._ledger.write(secrets.put, Secret(team=team, name=name, sealed=sealed))

    async def refer(self, team: str, name: str, reference: str) -> Secret:
        """It is read first, so that a mistake shows now and not in some run."""
        self.remember(await self._references.read(reference), team)
        secret = Secret(team=team, name=name, reference=reference)
        return await self._ledger.write(secrets.put, secret)

    def remember(self, value: str, team: str | None = None) -> None:
        """Count a value that is kept nowhere, such as an access token, among the known."""
        if not any((team, value) in each for each in (self._own, self._stored, self._remembered)):
            self._remembered.append((team, value))
            self._gather()

    def known(self, team: str | None = None) -> Redactor:
        """A team's secrets and the host's, so no team can garble or probe another's. Or else all.

        It is the same object until a secret changes, so what it has found can be kept until then.
        """
        redactors = self._redactors
        if team not in redactors:
            owned = self._owned
            redactors[team] = Redactor(
                value for owner, value in owned if team is None or owner in (team, None)
            )
        return redactors[team]

    def redact(self, value: T, team: str | None = None) -> T:
        return self.known(team)(value)

    async def refresh(self, *, read_references: bool = False) -> None:
        """Learn what other processes have stored. A reference is read once, in the background."""
        sealed, listed = await self._ledger.read(
            lambda session: (secrets.everything(session), secrets.listed(session))
        )
        stored, opened = set(), {}
        for team, text in sealed:
            with suppress(Unavailable):  # whoever uses it is told
                opened[text] = self._open(text)
                stored.add((team, opened[text]))
        for secret in listed:
            if value := secret.reference and self._references.last_read(secret.reference):
                stored.add((secret.team, value))
            elif read_references and secret.reference and secret.reference not in self._tried:
                self._tried.add(secret.reference)
                self._background.start(self._try(secret))
        self._opened = opened
        if stored != self._stored:
            # One that was replaced or removed may well still work.
            lasting = [each for each in self._remembered if each not in stored]
            self._remembered = deque([*lasting, *(self._stored - stored)], MAX_REMEMBERED)
            self._stored = stored
            self._gather()

    async def close(self) -> None:
        await self._background.finish()

    async def _try(self, secret: Secret) -> None:
        try:
            await self.value(secret.team, secret.name)
        except GraftError as error:
            log.warning("the secret %s: %s", secret.name, error)

    def _open(self, sealed: str) -> str:
        return self._opened.get(sealed) or self._ledger.vault.open(sealed)

    def _gather(self) -> None:
        whole = {*self._own, *self._stored, *self._remembered}
        owned = {(team, part) for team, value in whole for part in parts_of(value)}
        if owned != self._owned:
            self._owned, self._redactors = owned, {}


def not_set(team: str, name: str) -> GraftError:
    graft = "graft" if team == DEFAULT_TEAM else f"graft --team {team}"
    return GraftError(f"there is no secret {name}; first: {graft} secret set {name}")
