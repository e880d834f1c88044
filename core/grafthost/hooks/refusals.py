"""Why deliveries started nothing. Anyone can cause these, so they are counted and bounded."""

import asyncio
from collections import Counter, defaultdict
from typing import Any, Literal

from sqlmodel import Session, col, select

from grafthost.common.folders import digest
from grafthost.hooks.endpoints import Opened
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Hook, now
from grafthost.ledger.tables.hooks import Refusal
from grafthost.secrets import Secrets

KEPT = 50  # reasons for each hook and outcome, so that a stranger's cannot push out the others
LONGEST_REASON = 400
Outcome = Literal["refused", "skipped", "failed"]
Counts = dict[tuple[str, Outcome], Counter[str]]


class Refusals:
    def __init__(self, ledger: Ledger, secrets: Secrets) -> None:
        self._ledger = ledger
        self._secrets = secrets
        self._unstored: Counts = defaultdict(Counter)
        self._storing = asyncio.Lock()

    def note(self, hook: Opened, outcome: Outcome, reason: str) -> None:
        counts = self._unstored[hook.row.id, outcome]
        reason = self._secrets.redact(reason, hook.agent.team)[:LONGEST_REASON]
        if reason in counts or len(counts) < KEPT:
            counts[reason] += 1

    async def store(self) -> None:
        async with self._storing:
            unstored, self._unstored = self._unstored, defaultdict(Counter)
            if unstored:
                await self._ledger.write(_store, unstored)

    async def listed(self, hook_id: str) -> list[Refusal]:
        await self.store()
        return await self._ledger.read(_newest_first, hook_id=hook_id)


def _store(session: Session, unstored: Counts) -> None:
    for (hook_id, outcome), counts in sorted(unstored.items()):
        if not session.get(Hook, hook_id, with_for_update={"key_share": True}):
            continue
        for reason, count in counts.items():
            key: dict[str, Any] = {"hook_id": hook_id, "digest": digest(outcome, reason)}
            row = session.get(Refusal, key) or Refusal(**key, outcome=outcome, reason=reason)
            row.count, row.last_at = row.count + count, now()
            session.add(row)
        for old in _newest_first(session, hook_id=hook_id, outcome=outcome)[KEPT:]:
            session.delete(old)


def _newest_first(session: Session, /, **filters: str) -> list[Refusal]:
    query = select(Refusal).filter_by(**filters).order_by(col(Refusal.last_at).desc())
    return list(session.exec(query))
