"""Knows an agent's own words when they come back.

An agent that writes with a person's token looks like that person, so the sender's name cannot
tell. But each write is in the journal before it is sent.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from grafthost.common.formats import parse_json
from grafthost.door.messages import HttpRequest
from grafthost.errors import GraftError
from grafthost.ledger.tables import Call, Run, now
from grafthost.ledger.tables.columns import id_at

RECENT = timedelta(hours=1)
MOST_WRITES = 200
LARGEST_BODY = 1 << 20
_WRITES = (
    select(Call.id)
    .where(
        col(Call.effect).is_not(None),
        col(Call.id) > bindparam("since"),
        select(Run.agent_id).where(Run.id == Call.owner).scalar_subquery() == bindparam("agent"),
    )
    .order_by(col(Call.id).desc())
    .limit(MOST_WRITES)
)


class Echoes:
    def __init__(self) -> None:
        self._written: dict[str, dict[str, set[int]]] = {}  # hashes, by agent and by call

    def is_own(self, session: Session, agent_ids: Collection[str], said: str) -> bool:
        wanted, since = _hash(said), id_at("call", now() - RECENT)
        for agent in agent_ids if said.strip() else ():
            ids = session.connection().scalars(_WRITES, {"agent": agent, "since": since}).all()
            known = self._written.get(agent, {})
            texts = self._written[agent] = {id: known.get(id) or _texts(session, id) for id in ids}
            if any(wanted in each for each in texts.values()):
                return True
        return False


def _texts(session: Session, call_id: str) -> set[int]:
    call = session.get(Call, call_id)
    sent: Any = call and call.request
    if call and call.kind == HttpRequest.kind:
        request = HttpRequest.model_validate(sent)
        body = request.content[:LARGEST_BODY].decode(errors="replace")
        sent = [parse_qsl(urlsplit(request.url).query), parse_qsl(body)]
        with suppress(GraftError):
            sent[1] = parse_json(body, "the body")
    return set(map(_hash, _strings(sent)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _hash(text: str) -> int:
    """Services trim text, and change its line ends."""
    return hash(tuple(text.split()))
