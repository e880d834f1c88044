"""What the `host` object and ordinary HTTP clients ask for, other than models."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, JsonValue
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from grafthost.door.messages import HttpRequest, HttpResponse, McpRequest
from grafthost.door.requests import admit, result
from grafthost.door.run_visit import Defect, RunVisit
from grafthost.door.visit import Visit
from grafthost.errors import GraftError, NotFound, Refused
from grafthost.formats import Strict, suggest, validate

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


class ThreadState(Strict):
    state: JsonValue = None


class NamedRequest(HttpRequest):
    key: Words | None = None


class ToolCall(Strict):
    server: str
    tool: str | None = None
    arguments: dict[str, JsonValue] = {}


def route(shape: type[Asked]) -> Callable[[Callable[[RunVisit, Asked], Awaitable[Any]]], None]:
    """Serve a function at /graft/ITS_NAME."""

    def register(answer: Callable[[RunVisit, Asked], Awaitable[Any]]) -> None:
        async def endpoint(request: Request) -> Response:
            visit, body = await admit(request)
            return JSONResponse(
                await answer(_in_a_run(visit), validate(shape, body, f"host.{answer.__name__}"))
            )

        ROUTES.append(Route(f"/graft/{answer.__name__}", endpoint, methods=["POST"]))

    return register


@route(Text)
async def emit(visit: RunVisit, asked: Text) -> None:
    visit.emit(asked.text)


@route(Defect)
async def defect(visit: RunVisit, found: Defect) -> None:
    if found.is_fatal or visit.defect is None:
        visit.defect = found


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


@route(ThreadState)
async def load_thread(visit: RunVisit, _: ThreadState) -> Any:
    return await visit.load_thread()


@route(ThreadState)
async def save_thread(visit: RunVisit, asked: ThreadState) -> None:
    if visit.run.event["thread"]:
        visit.save_thread(asked.state)


@route(NamedRequest)
async def http(visit: RunVisit, asked: NamedRequest) -> Any:
    try:
        request = HttpRequest.carrying(
            asked.content, asked.headers, method=asked.method, url=asked.url
        )
    except ValueError as error:
        raise GraftError(f"host.http: {error}") from None
    return await _send(visit, request, asked.key)


@route(ToolCall)
async def mcp(visit: RunVisit, asked: ToolCall) -> Any:
    server = visit.mcp_servers.get(asked.server)
    if server is None or server.url is None:
        raise NotFound(
            f"there is no MCP server {asked.server!r}; {suggest(asked.server, visit.mcp_servers)}"
        )
    url, *values = await visit.expand(server.url, *server.headers.values())
    request = McpRequest(
        url=url,
        headers=list(zip(server.headers, values, strict=True)),
        tool=asked.tool,
        arguments=asked.arguments,
    )
    writes = asked.tool is not None and (asked.server, asked.tool) not in visit.read_only_tools
    summary = f"Call {asked.tool} on the MCP server at {request.origin}"
    answer = await result(
        visit.reach(
            "mcp",
            request.model_dump(),
            request.origin,
            summary,
            writes=writes,
            identity=asked.model_dump(),
        )
    )
    for tool in answer["tools"] if asked.tool is None else ():
        if tool.get("annotations", {}).get("readOnlyHint"):
            visit.read_only_tools.add((asked.server, tool["name"]))
    return answer


async def relay(request: Request) -> Response:
    """A request for somewhere else, which came to the door as its proxy."""
    assert request.client
    visit = await request.app.state.identify(None, request.client.port, request.scope["server"][1])
    path = (
        request.scope["raw_path"]
        + b"?" * bool(request.scope["query_string"])
        + request.scope["query_string"]
    )
    url = f"{request.scope['scheme']}://{request.headers['host']}{path.decode('latin-1')}"
    outward = HttpRequest.carrying(
        await request.body(), request.headers.items(), method=request.method, url=url
    )
    answer = HttpResponse.model_validate(
        await _send(_in_a_run(visit), outward, request.headers.get("graft-key"))
    )
    response = Response(answer.content, answer.status)
    if "content-length" in dict(answer.headers):
        response.raw_headers.clear()
    response.raw_headers += [(name.encode(), value.encode()) for name, value in answer.headers]
    return response


async def _send(visit: RunVisit, request: HttpRequest, key: str | None) -> Any:
    summary = f"{request.method} {request.url[:300]}"
    identity = key or request.identity
    return await result(
        visit.reach(
            "http",
            request.model_dump(),
            request.origin,
            summary,
            writes=request.writes,
            identity=identity,
        )
    )


def _in_a_run(visit: Visit) -> RunVisit:
    if not isinstance(visit, RunVisit):
        raise Refused("a repair may only call models")
    return visit
