"""A hook's row, opened for its source."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, select

from grafthost.common.formats import suggest, validate
from grafthost.door.credentials import Credentials
from grafthost.errors import GraftError, NotFound, Unauthorized
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Hook
from grafthost.settings import Settings
from grafthost.triggers.source import Endpoint, WebhookSource
from grafthost.triggers.terms import Terms

Sources = Mapping[str, WebhookSource[Any]]
_WITH_AGENT = select(Hook, Agent).join(Agent).where(Hook.id == bindparam("id"))


class Opened(NamedTuple):
    row: Hook
    agent: Agent
    terms: Terms
    source: WebhookSource[Any]
    endpoint: Endpoint[Any]

    def require_secret(self) -> None:
        if self.source.needs_secret and not self.endpoint.secret:
            advice = f"graft hook rotate {self.row.id} --secret-stdin"
            raise Unauthorized(f"the hook has no secret yet: {advice}")


class Endpoints:
    def __init__(
        self, ledger: Ledger, credentials: Credentials, sources: Sources, settings: Settings
    ) -> None:
        self._ledger = ledger
        self._credentials = credentials
        self._sources = sources
        self.root = (settings.public_url or "").rstrip("/")

    def source(self, name: str) -> WebhookSource[Any]:
        if name not in self._sources:
            raise GraftError(f"there is no webhook source {name!r}; {suggest(name, self._sources)}")
        return self._sources[name]

    async def find(self, id: str) -> Opened:
        return self.open(*await self._ledger.look_up(with_agent, id))

    def open(self, hook: Hook, agent: Agent, secret: str | None = None) -> Opened:
        source, terms = self.source(hook.source), Terms.of(hook)
        if secret is None:
            secret = self._ledger.vault.open(hook.sealed_secret) if hook.sealed_secret else ""
        options = validate(source.options, terms.options, f"the options for {source.name}")
        url, read = f"{self.root}/hooks/{hook.id}", partial(self._read_secret, agent)
        endpoint = Endpoint(hook.id, agent.team, url, secret, options, read, agent)
        return Opened(hook, agent, terms, source, endpoint)

    async def _read_secret(self, agent: Agent, name: str) -> str:
        if value := await self._credentials.value(agent, name):
            return value
        raise GraftError(f"the team {agent.team} has no secret {name}: graft secret set {name}")


def with_agent(session: Session, id: str) -> tuple[Hook, Agent]:
    if found := session.exec(_WITH_AGENT, params={"id": id}).first():
        return found
    raise NotFound(f"there is no hook {id!r}")
