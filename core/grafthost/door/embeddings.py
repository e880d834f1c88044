"""Memory's embeddings. They pass the door like any model call, with its masking and budgets."""

from grafthost.common.text import start_of
from grafthost.door import model_calls
from grafthost.door.visit import Visit
from grafthost.memory.search import MAX_QUERY
from grafthost.memory.vectors import Vector


async def of_texts(visit: Visit, model: str, texts: list[str]) -> list[Vector]:
    request = {"model": model, "input": [start_of(text, MAX_QUERY) for text in texts]}
    made = (await model_calls.embed(visit, request))["data"]
    in_order = sorted(made, key=lambda each: each["index"])
    return [Vector.of(model, each["embedding"]) for each in in_order]


async def of_query(visit: Visit, query: str) -> Vector | None:
    model = visit.policy.memory.embedding_model
    return (await of_texts(visit, model, [query]))[0] if model and query.strip() else None
