"""What an agent remembers."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field, model_validator

from grafthost.common.formats import Strict
from grafthost.ledger.memories import EVERYONE, audience_of
from grafthost.ledger.tables import MemoryKind
from grafthost.memory import search
from grafthost.web.access import host_of
from grafthost.web.api.common import Limit, admins, agent_named
from grafthost.web.shapes import Page


class Forgetting(Strict):
    id: str | None = Field(default=None, pattern=r"^\w+$")
    thread: str | None = Field(default=None, min_length=1)
    everything: bool = False

    @model_validator(mode="after")
    def _names_one_thing(self) -> "Forgetting":
        if sum(map(bool, (self.id, self.thread, self.everything))) != 1:
            raise ValueError("give one of id, thread and everything")
        return self


class Forgotten(BaseModel):
    count: int


@admins.get("/agents/{name}/memories")
async def search_memories(
    request: Request,
    name: str,
    query: Annotated[str, Query(max_length=search.MAX_QUERY)] = "",
    kind: MemoryKind | None = None,
    thread: str | None = None,
    limit: Limit = 20,
) -> Page[search.Found]:
    agent = await agent_named(request, name)
    audiences = (EVERYONE, audience_of(thread)) if thread else None
    asked = search.Query(agent.id, query, limit, audiences, [kind] if kind else [])
    return Page(items=await host_of(request).librarian.search(agent, asked))


@admins.post("/agents/{name}/memories/forget")
async def forget_memories(request: Request, name: str, what: Forgetting) -> Forgotten:
    agent = await agent_named(request, name)
    return Forgotten(count=await host_of(request).librarian.forget(agent, what.id, what.thread))
