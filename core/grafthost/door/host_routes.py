"""What the `host` object asks for, other than models, memory and the way out."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, JsonValue, field_validator
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from grafthost.common.formats import Strict, validate
from grafthost.door.requests import admit, result
from grafthost.door.run_visit import HOST_KEYS, Defect, RunVisit
from grafthost.door.visit import Visit
from grafthost.errors import Refused

Asked = TypeVar("Asked", bound=BaseModel)
Words = Annotated[str, Field(min_length=1, max_length=100_000)]
ROUTES: list[Route] = []


class Text(Strict):
    text: str


class Question(Strict):
    text: Words


class Proposal(Strict):
    summary: Words
    details: JsonValue = None


class Delegation(Strict):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    text: str
    payload: JsonValue = None


class Kept(Strict):
    key: Words
    value: JsonValue = None

    @field_validator("key")
    @classmethod
    def _is_not_the_hosts(cls, key: str) -> str:
        if key.startswith(HOST_KEYS):
            raise ValueError(f"may not begin with {HOST_KEYS!r}")
        return key


def route(
    shape: type[Asked], routes: list[Route] = ROUTES
) -> Callable[[Callable[[RunVisit, Asked], Awaitable[Any]]], None]:
    """Serve a function at /graft/ITS_NAME."""

    def register(answer: Callable[[RunVisit, Asked], Awaitable[Any]]) -> None:
        async def endpoint(request: Request) -> Response:
            visit, body = await admit(request)
            return JSONResponse(
                await answer(in_a_run(visit), validate(shape, body, f"host.{answer.__name__}"))
            )

        routes.append(Route(f"/graft/{answer.__name__}", endpoint, methods=["POST"]))

    return register


@route(Text)
async def emit(visit: RunVisit, asked: Text) -> None:
    visit.emit(asked.text)


@route(Defect)
async def defect(visit: RunVisit, found: Defect) -> None:
    if visit.run.step is None and (found.is_fatal or visit.defect is None):
        visit.defect = found.model_copy(update=visit.redact(dict(found)))


@route(Proposal)
async def approve(visit: RunVisit, asked: Proposal) -> Any:
    return await result(visit.ask_person("approval", asked.summary, asked.details))


@route(Question)
async def question(visit: RunVisit, asked: Question) -> Any:
    return await result(visit.ask_person("question", asked.text))


@route(Delegation)
async def call_agent(visit: RunVisit, asked: Delegation) -> Any:
    return await result(
        visit.call_agent(asked.name, {"text": asked.text, "payload": asked.payload})
    )


@route(Kept)
async def recall(visit: RunVisit, asked: Kept) -> Any:
    return visit.recall(asked.key)


@route(Kept)
async def keep(visit: RunVisit, asked: Kept) -> Any:
    return await visit.keep(asked.key, asked.value)


def in_a_run(visit: Visit) -> RunVisit:
    if not isinstance(visit, RunVisit):
        raise Refused("a repair may only call models")
    return visit
