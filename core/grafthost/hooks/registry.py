"""Adds, changes and removes hooks."""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from sqlmodel import Session

from grafthost.common.formats import suggest
from grafthost.errors import GraftError
from grafthost.hooks.endpoints import Endpoints, Opened, with_agent
from grafthost.ledger import agents, audit
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Hook, now
from grafthost.ledger.tables.hooks import Poll
from grafthost.settings.signals import is_web_url
from grafthost.signals import webhooks
from grafthost.triggers.source import Endpoint, PolledSource, WebhookSource
from grafthost.triggers.terms import Results, Terms, check_events

OVERLAP = timedelta(hours=24)


class Registry:
    def __init__(self, ledger: Ledger, endpoints: Endpoints) -> None:
        self._ledger = ledger
        self._endpoints = endpoints

    async def check(
        self, agent: Agent, source: str, terms: Terms, secret: str, team: Collection[str] = ()
    ) -> None:
        """`team` names the agents that it may feed, where those are not yet the stored ones."""
        terms.apply_to(draft := Hook(agent_id=agent.id, source=source))
        hook = self._endpoints.open(draft, agent, secret)
        check_events(hook.source, terms.events)
        if secret or not hook.source.needs_secret:
            hook.source.check(hook.endpoint)
        team = team or [each.name for each in await self._ledger.read(agents.listed, agent.team)]
        for name in terms.also:
            if name not in team:
                raise GraftError(f"its team has no agent {name!r}; {suggest(name, team)}")
        if terms.results:
            webhooks.signature((await destination(terms.results, hook.endpoint))[1], "", 0, b"")

    async def add(self, agent: Agent, source: str, terms: Terms, secret: str) -> Hook:
        await self.check(agent, source, terms, secret)
        hook = Hook(agent_id=agent.id, source=source, sealed_secret=await self._seal(secret))
        terms.apply_to(hook)

        def add(session: Session) -> Hook:
            _record(session, "hook.add", hook, agent, source=source)
            return save(session, hook, self._endpoints.source(source))

        return await self._ledger.write(add)

    async def change(self, hook: Opened, terms: Terms, named: Collection[str]) -> Hook:
        await self.check(hook.agent, hook.source.name, terms, hook.endpoint.secret)

        def change(session: Session) -> Hook:
            terms.apply_to(row := get(session, Hook, hook.row.id, lock=True))
            _record(session, "hook.change", row, hook.agent, changed=sorted(named))
            return save(session, row, hook.source)

        return await self._ledger.write(change)

    async def rotate(self, id: str, secret: str, overlap: timedelta) -> Hook:
        """It does not open the old secret, so this also mends one that is damaged."""
        hook, agent = await self._ledger.look_up(with_agent, id)
        opened = self._endpoints.open(hook, agent, secret)
        opened.source.check(opened.endpoint)
        sealed = await self._seal(secret)

        def rotate(session: Session) -> Hook:
            replace_secret(row := get(session, Hook, id, lock=True), sealed, overlap)
            _record(session, "hook.rotate", row, agent, overlap_seconds=overlap.total_seconds())
            return save(session, row, opened.source)

        return await self._ledger.write(rotate)

    async def remove(self, id: str) -> None:
        def remove(session: Session) -> None:
            hook, agent = with_agent(session, id)
            session.delete(hook)
            _record(session, "hook.remove", hook, agent)

        await self._ledger.write(remove)

    async def _seal(self, secret: str) -> str | None:
        return await asyncio.to_thread(self._ledger.vault.seal, secret) if secret else None


def save(session: Session, hook: Hook, source: WebhookSource[Any]) -> Hook:
    """One that is polled is due at once, so that a mistake or its mending shows."""
    session.add(hook)
    session.flush()
    poll = session.get(Poll, hook.id)
    if isinstance(source, PolledSource):
        session.add((poll or Poll(hook_id=hook.id)).sqlmodel_update({"due_at": now()}))
    elif poll:
        session.delete(poll)
    return hook


def replace_secret(hook: Hook, sealed: str | None, overlap: timedelta = OVERLAP) -> None:
    hook.sealed_previous = hook.sealed_secret if overlap else None
    hook.previous_until = now() + overlap if hook.sealed_previous else None
    hook.sealed_secret = sealed


async def destination(results: Results, hook: Endpoint[Any]) -> tuple[str, str]:
    """The URL, and the secret to sign with."""
    is_name = "/" not in results.url and ":" not in results.url
    if not is_web_url(url := await hook.read_secret(results.url) if is_name else results.url):
        raise GraftError("`results.url` must be an http or https URL, or a secret that holds one")
    return url, await hook.read_secret(results.secret)


def _record(session: Session, action: str, hook: Hook, agent: Agent, **details: Any) -> None:
    audit.record(session, action, agent.name, team=agent.team, hook=hook.id, **details)
