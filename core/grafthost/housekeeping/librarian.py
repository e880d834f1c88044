"""Looks after agents' memories between their runs, and searches them for an operator."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from secrets import token_hex

from sqlmodel import Session, col, delete, select

from grafthost.door import embeddings
from grafthost.door.models import Models
from grafthost.door.visit import Visit
from grafthost.errors import GraftError
from grafthost.ledger import memories
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Call, now
from grafthost.memory import learning, vectors
from grafthost.memory.search import Found, Query, search
from grafthost.settings import Settings
from grafthost.settings.memory import MemoryPolicy

PRUNE_SECONDS = 3600
EMBEDDING_BATCH, BATCHES_AT_A_TIME = 32, 16
log = logging.getLogger(__name__)


class Librarian:
    def __init__(self, ledger: Ledger, models: Models, settings: Settings) -> None:
        self._ledger = ledger
        self._models = models
        self._settings = settings
        self._has_sought_pgvector = False

    async def learn(self, agent_id: str | None = None) -> None:
        await learning.catch_up(self._ledger, self._models.secrets.redact, agent_id)

    async def embed(self) -> None:
        for agent, policy in await self._policies():
            if policy.embedding_model:
                try:
                    await self._embed(agent, policy.embedding_model)
                except GraftError as error:
                    log.warning("cannot embed the memories of %s yet: %s", agent.name, error)

    async def prune(self) -> None:
        for agent, policy in await self._policies():
            days = min(policy.days, self._settings.retention.run_days or policy.days)
            before = now() - timedelta(days=days)
            await self._ledger.write(memories.prune, agent.id, before, policy.limit)

    async def search(self, agent: Agent, query: Query) -> list[Found]:
        await self.learn(agent.id)
        async with self._visit(agent) as visit:
            if model := query.text and visit.policy.memory.embedding_model:
                await self._embed(agent, model)
            vector = await embeddings.of_query(visit, query.text)
        return await self._ledger.read(search, query, vector)

    async def forget(self, agent: Agent, id: str | None, thread: str | None) -> int:
        await self.learn(agent.id)  # or the latest runs would be remembered afterwards
        return await self._ledger.write(memories.forget, agent, id, thread)

    async def _embed(self, agent: Agent, model: str) -> None:
        if not self._has_sought_pgvector:
            await self._ledger.write(vectors.enable_pgvector)
            self._has_sought_pgvector = True
        for _ in range(BATCHES_AT_A_TIME):
            if not (due := await self._ledger.read(vectors.due, agent.id, model, EMBEDDING_BATCH)):
                return
            if texts := await self._ledger.write(vectors.claim, due):
                async with self._visit(agent) as visit:
                    made = await embeddings.of_texts(visit, model, list(texts.values()))
                await self._ledger.write(vectors.store, dict(zip(texts, made, strict=False)))

    async def _policies(self) -> list[tuple[Agent, MemoryPolicy]]:
        agents = await self._ledger.read(lambda session: session.exec(select(Agent)).all())
        return [(each, self._settings.policy_for(each.team, each.policy).memory) for each in agents]

    @asynccontextmanager
    async def _visit(self, agent: Agent) -> AsyncIterator[Visit]:
        visit = Visit(
            ledger=self._ledger,
            models=self._models,
            owner=f"memory_{token_hex(8)}",
            epoch=1,
            team=agent.team,
            agent=agent,
            policy=self._settings.policy_for(agent.team, agent.policy),
        )
        try:
            yield visit
        finally:
            await visit.end()
            if visit.asked:
                await self._ledger.write(_drop_journal, visit.owner)


def _drop_journal(session: Session, owner: str) -> None:
    """Its cost is in the budgets, and a copy of its texts would outlast their being forgotten."""
    session.exec(delete(Call).where(col(Call.owner) == owner))
