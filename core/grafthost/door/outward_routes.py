"""Requests for the world outside: from `host.http`, ordinary HTTP clients and MCP tools."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pydantic import JsonValue
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from grafthost import grants
from grafthost.common.formats import Strict, suggest
from grafthost.door.host_routes import Words, in_a_run, route
from grafthost.door.messages import HttpRequest, HttpResponse, McpRequest
from grafthost.door.requests import result
from grafthost.door.run_visit import RunVisit
from grafthost.door.transport import Secret, conceal, rewrite_header
from grafthost.errors import GraftError, NotFound
from grafthost.grants import Grants

ROUTES: list[Route] = []


class NamedRequest(HttpRequest):
    key: Words | None = None


class ToolCall(Strict):
    server: str
    tool: str | None = None
    arguments: dict[str, JsonValue] = {}


@route(NamedRequest, ROUTES)
async def http(visit: RunVisit, asked: NamedRequest) -> Any:
    try:
        request = HttpRequest.carrying(
            asked.content, asked.headers, method=asked.method, url=asked.url
        )
    except ValueError as error:
        raise GraftError(f"host.http: {error}") from None
    return await _send(visit, request, asked.key)


@route(ToolCall, ROUTES)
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
    answer = await result(visit.reach(request, writes=writes, identity=asked.model_dump()))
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
        await _send(in_a_run(visit), outward, request.headers.get("graft-key"))
    )
    response = Response(answer.content, answer.status)
    if "content-length" in dict(answer.headers):
        response.raw_headers.clear()
    response.raw_headers += [(name.encode(), value.encode()) for name, value in answer.headers]
    return response


async def _send(visit: RunVisit, request: HttpRequest, key: str | None) -> Any:
    """A real secret becomes its placeholder, which the door swaps back only where it may go."""
    had_secret = False
    if held := await visit.outside.credentials.real(visit.agent):
        secrets = {
            name: Secret(grants.placeholder(visit.agent.id, name), held[name], ()) for name in held
        }
        granted = Grants.model_validate(visit.agent.grants).secrets_for(request.origin)

        def allowed_in(place: str) -> list[Secret]:
            names = granted.keys() & secrets.keys()
            return [secrets[name] for name in names if place in ("header", *granted[name].also_in)]

        swapped = _without(request, allowed_in)
        request = _without(swapped, lambda place: secrets.values())
        had_secret = request != swapped
    identity = key or request.identity
    return await result(
        visit.reach(request, writes=request.writes, identity=identity, had_secret=had_secret)
    )


def _without(request: HttpRequest, secrets_in: Callable[[str], Iterable[Secret]]) -> HttpRequest:
    hide_in_header = partial(conceal, secrets=secrets_in("header"))
    return HttpRequest.carrying(
        conceal(request.content.decode("latin-1"), secrets_in("body")).encode("latin-1"),
        [(name, rewrite_header(value, hide_in_header)) for name, value in request.headers],
        method=request.method,
        url=conceal(request.url, secrets_in("url")),
    )
