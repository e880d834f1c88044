"""Embeddings. Either database keeps them as bytes. Where there is pgvector, it compares them."""

import heapq
import json
import logging
import math
import operator
import struct
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple, Self

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import Session, col, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from grafthost.ledger import locks
from grafthost.ledger.tables import Memory, now

MAX_COMPARED_HERE = 2_000
RETRY = timedelta(minutes=5)
_POSTGRES_LOCK = 0x766563746F72  # "vector"
# Only a copy, so a backup leaves it out, and it fills again wherever the backup is restored.
_COPIES = sa.table("memories_search_vectors", sa.column("id"), sa.column("vector"))
_CREATE = f"""
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS {_COPIES.name} (
        id varchar PRIMARY KEY REFERENCES memories ON DELETE CASCADE, vector vector NOT NULL
    )
"""
log = logging.getLogger(__name__)


class Vector(NamedTuple):
    model: str
    packed: bytes

    @classmethod
    def of(cls, model: str, numbers: Sequence[float]) -> Self:
        length = math.hypot(*numbers) or 1
        return cls(model, struct.pack(f"<{len(numbers)}f", *(each / length for each in numbers)))


def nearest(session: Session, among: SelectOfScalar[str], vector: Vector, limit: int) -> list[str]:
    comparable = among.where(
        Memory.embedded_by == vector.model, sa.func.length(Memory.embedding) == len(vector.packed)
    )
    if _has_pgvector(session):
        distance = _COPIES.c.vector.op("<#>")(_for_pgvector(vector.packed))
        joined = comparable.join(_COPIES, _COPIES.c.id == Memory.id)
        return list(session.exec(joined.order_by(distance).limit(limit)))
    newest = comparable.order_by(col(Memory.id).desc()).limit(MAX_COMPARED_HERE)
    rows, asked = (
        session.connection().execute(newest.add_columns(col(Memory.embedding))),
        _numbers(vector.packed),
    )
    scores = ((sum(map(operator.mul, asked, _numbers(packed))), id) for id, packed in rows)
    return [id for _, id in heapq.nlargest(limit, scores)]


def due(session: Session, agent_id: str, model: str, limit: int) -> list[str]:
    # Two ranges of the index, where `!=` would read every row.
    lacks_one = or_(col(Memory.embedded_by) < model, col(Memory.embedded_by) > model)
    query = select(Memory.id).where(
        Memory.agent_id == agent_id, lacks_one, col(Memory.embed_after) <= now()
    )
    return list(session.exec(query.limit(limit)))


def claim(session: Session, ids: list[str]) -> dict[str, str]:
    """The texts that this host is to embed. If it fails or dies, they fall due again."""
    claimed = (
        update(Memory)
        .where(col(Memory.id).in_(ids), col(Memory.embed_after) <= now())
        .values(embed_after=now() + RETRY)
        .returning(col(Memory.id), col(Memory.text))
    )
    return dict(session.connection().execute(claimed).all())


def store(session: Session, vectors: dict[str, Vector]) -> None:
    for id, (model, packed) in vectors.items():
        embedded = {"embedding": packed, "embedded_by": model, "embed_after": now()}
        session.exec(update(Memory).where(col(Memory.id) == id).values(embedded))
    if _has_pgvector(session):
        session.connection().execute(_COPIES.delete().where(_COPIES.c.id.in_(vectors)))
        _copy(session, col(Memory.id).in_(vectors))


def enable_pgvector(session: Session) -> None:
    if session.get_bind().dialect.name != "postgresql":
        return
    locks.hold(session.connection(), _POSTGRES_LOCK)
    try:
        with session.begin_nested():
            session.connection().exec_driver_sql(_CREATE)
    except sa.exc.DBAPIError as error:
        log.warning(
            "without pgvector, a search by meaning covers only an agent's newest %d memories. "
            "Install it, run `CREATE EXTENSION vector` as a superuser, and restart Graft (%s)",
            MAX_COMPARED_HERE,
            str(error.orig).splitlines()[0],
        )
    else:
        _copy(session, ~sa.exists().where(_COPIES.c.id == Memory.id))


def _copy(session: Session, which: sa.ColumnElement[bool]) -> None:
    embedded = select(Memory.id).where(which, col(Memory.embedding).is_not(None))
    for id in session.exec(embedded.with_for_update(read=True, key_share=True)).all():
        packed = session.exec(select(Memory.embedding).where(Memory.id == id)).one() or b""
        copy = insert(_COPIES).values(id=id, vector=_for_pgvector(packed))
        session.connection().execute(copy.on_conflict_do_nothing())


def _has_pgvector(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql" and bool(
        session.scalar(sa.select(sa.func.to_regclass(_COPIES.name)))
    )


def _for_pgvector(packed: bytes) -> sa.ColumnElement[object]:
    return (
        sa.literal(json.dumps(_numbers(packed))).op("::")(sa.literal_column("vector")).self_group()
    )


def _numbers(packed: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(packed) // 4}f", packed)
