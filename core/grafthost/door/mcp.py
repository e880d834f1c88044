"""One exchange with an MCP server."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2

from grafthost.common.outages import OUTAGES
from grafthost.door.messages import McpRequest
from grafthost.door.transport import NoAnswer
from grafthost.errors import GraftError, Unavailable

MAX_TOOL_PAGES = 100


async def exchange(
    http: httpx2.AsyncClient, request: McpRequest, prepare: Callable[[], Awaitable[None]] | None
) -> Any:
    from mcp import Client, MCPError  # slow to import
    from mcp.client.streamable_http import streamable_http_client

    http.headers.update(request.headers)
    has_called = False
    try:
        async with Client(streamable_http_client(request.url, http_client=http)) as server:
            if request.tool:
                if prepare:
                    await prepare()
                has_called = True
                answer = _plain(await server.call_tool(request.tool, request.arguments))
            else:
                answer = {"tools": [_plain(tool) async for tool in _tools(server)]}
    except* (MCPError, GraftError, httpx2.HTTPError, ValueError, *OUTAGES) as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OUTAGES):
            raise error from None
        failure = NoAnswer if has_called and not _is_refusal(error) else Unavailable
        raise failure("mcp", f"the MCP server at {request.origin} failed: {error}") from None
    return answer


async def _tools(server: Any) -> AsyncIterator[Any]:
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        page = await server.list_tools(cursor=cursor)
        for tool in page.tools:
            yield tool
        if (cursor := page.next_cursor) is None:
            return


def _is_refusal(error: BaseException) -> bool:
    """JSON-RPC's codes for a request that was not acted on. The client makes up -32600 itself."""
    return getattr(error, "code", None) in (-32601, -32602)


def _plain(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
