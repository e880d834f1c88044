"""What `host.memory` asks for. Each answer is journalled, so a replay gets the same."""

from typing import Annotated, Any

from pydantic import Field, JsonValue
from starlette.routing import Route

from grafthost.common.formats import Strict
from grafthost.common.text import start_of
from grafthost.door import embeddings
from grafthost.door.host_routes import route
from grafthost.door.requests import result
from grafthost.door.run_visit import RunVisit
from grafthost.errors import Refused, Unavailable
from grafthost.ledger import memories, threads
from grafthost.ledger.memories import EVERYONE
from grafthost.ledger.tables import Call, MemoryKind
from grafthost.memory import learning
from grafthost.memory.search import MAX_QUERY, Query, search

MAX_NOTES = 100  # in one run
ROUTES: list[Route] = []
_INHERITED = ", which was suspect: "


class ThreadState(Strict):
    state: JsonValue = None
    is_trimmed: bool = False


class Search(Strict):
    query: str
    limit: int = Field(ge=1, le=100)
    kinds: list[MemoryKind]
    all_threads: bool
    trusted_only: bool


class Note(Strict):
    text: Annotated[str, Field(pattern=r"\S", max_length=8_000)]
    key: Annotated[str, Field(min_length=1, max_length=200)] | None
    shared: bool


@route(ThreadState, ROUTES)
async def load_thread(visit: RunVisit, _: ThreadState) -> Any:
    name, opened = visit.run.event["thread"], visit.memory

    async def act(call: Call) -> None:
        call.response = await visit.ledger.look_up(threads.load, visit.agent.id, name)
        _pass_on(call, call.response and call.response["suspicion"], "its thread")

    if stored := await result(visit.ask("memory", {"thread": name}, act)):
        opened.loaded, opened.decisions = stored["state"], stored["decisions"]
        opened.is_trimmed |= stored["is_trimmed"]
    state = opened.change.after if opened.change else opened.loaded
    return {"state": state, "room": visit.policy.memory.thread_kb * 1000}


@route(ThreadState, ROUTES)
async def save_thread(visit: RunVisit, asked: ThreadState) -> None:
    if visit.run.event["thread"]:
        visit.memory.change = threads.Change(visit.memory.loaded, visit.redact(asked.state))
        visit.memory.is_trimmed |= asked.is_trimmed


@route(Search, ROUTES)
async def search_memory(visit: RunVisit, asked: Search) -> Any:
    own = (EVERYONE, await visit.ledger.look_up(memories.audience_of_run, visit.run))
    query = Query(
        visit.agent.id,
        start_of(visit.redact(asked.query), MAX_QUERY),
        asked.limit,
        None if asked.all_threads else own,
        asked.kinds,
        asked.trusted_only,
    )

    async def act(call: Call) -> None:
        visit.check_confinement()
        await learning.catch_up(visit.ledger, visit.models.secrets.redact, visit.agent.id)
        try:
            vector = await embeddings.of_query(visit, query.text) if visit.is_open else None
        except Unavailable as error:  # a provider's outage need not fail the run
            vector, call.route = None, {"summary": f"searched by words alone: {error}"}
        found = await visit.ledger.read(search, query, vector)
        call.response = [each.model_dump(mode="json") for each in found]
        for each in found:
            _pass_on(call, each.suspicion, f"a memory of {each.source}")

    return await result(visit.ask("memory", {"search": asked.model_dump()}, act)) or []


@route(Note, ROUTES)
async def remember(visit: RunVisit, asked: Note) -> None:
    visit.memory.notes += 1
    is_too_many = visit.memory.notes > MAX_NOTES

    async def act(call: Call) -> None:
        visit.check_confinement()
        if is_too_many:
            raise Refused(f"a run may remember only {MAX_NOTES} notes")
        if not visit.run.forked_from:  # an experiment leaves no trace in the agent
            text = visit.redact(asked.text)
            await visit.ledger.write(learning.note, visit.run, text, asked.key, asked.shared)

    await result(visit.ask("memory", {"remember": asked.model_dump()}, act))


def _pass_on(call: Call, suspicion: str | None, source: str) -> None:
    """The visit marks its run with this, in a replay too, before the agent has the answer."""
    if suspicion:
        cause = suspicion.rpartition(_INHERITED)[2]  # or it would grow with each retelling
        call.route = {"suspicion": f"it read {source}{_INHERITED}{cause}"} | (call.route or {})
