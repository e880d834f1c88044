"""MCP over streamable HTTP. Each request gets a server of its own, so any host can answer it."""

from dataclasses import dataclass
from typing import Any

import pydantic_core
from fastapi import Request
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import Field, JsonValue
from starlette.types import ASGIApp, Receive, Scope, Send

from grafthost.common.formats import Strict, suggest, validate
from grafthost.errors import GraftError, NotFound
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Role, Run, RunStatus
from grafthost.web.access import host_of
from grafthost.web.api.common import agent_named
from grafthost.web.protocols import answers, calling
from grafthost.web.protocols.mcp_tools import TOOLS

SOURCE = "mcp"
AGENT = "agent_"
Context = ServerRequestContext[Any]


class Message(Strict):
    text: str = Field("", description="What to ask or tell the agent.")
    payload: JsonValue = Field(None, description="Data for the agent, if it takes any.")
    thread: str | None = Field(
        None, description="Any name. Calls with the same one share a memory."
    )


async def serve(request: Request) -> ASGIApp:
    tools = Tools(request)
    server = Server("graft", on_list_tools=tools.offer, on_call_tool=tools.call)
    sessions = StreamableHTTPSessionManager(server, stateless=True)

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async with sessions.run():
            await sessions.handle_request(scope, receive, send)

    return respond


@dataclass
class Tools:
    """Those that the request's token may use."""

    request: Request

    async def offer(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        may_call = calling.may(self.request, Role.CALLER)
        agents = [
            types.Tool(
                name=AGENT + agent.name,
                description=calling.description(agent),
                input_schema=Message.model_json_schema(),
            )
            for agent in (await calling.reachable(self.request) if may_call else ())
        ]
        others = [
            types.Tool(
                name=name,
                description=TOOLS[name].__doc__,
                input_schema=TOOLS[name].model_json_schema(),
                annotations=types.ToolAnnotations(read_only_hint=True),
            )
            for name in self._allowed
        ]
        return types.ListToolsResult(tools=agents + others)

    async def call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, arguments = params.name, params.arguments or {}
        try:
            if name.startswith(AGENT) and name.isprintable():
                message = validate(Message, arguments, name)
                return await self._ask(context, name.removeprefix(AGENT), message)
            if name not in self._allowed:
                raise NotFound(f"this token has no tool {name!r}; {suggest(name, self._allowed)}")
            found = await validate(TOOLS[name], arguments, name).use(self.request)
        except GraftError as error:
            return _result(str(error), is_error=True)
        return _result(pydantic_core.to_json(found).decode(), found)

    @property
    def _allowed(self) -> list[str]:
        return [name for name, tool in TOOLS.items() if calling.may(self.request, *tool.roles)]

    async def _ask(self, context: Context, name: str, message: Message) -> types.CallToolResult:
        """The text that the run emits is sent as progress."""
        request, told = self.request, 0
        agent = await agent_named(request, name)
        thread = calling.own_thread(request, SOURCE, message.thread) if message.thread else None
        run = await calling.submit(
            request, agent, SOURCE, None, note=None, **dict(message) | {"thread": thread}
        )
        async for item in host_of(request).live.follow(run.id):
            if isinstance(item, Run):
                run = item
            else:
                await context.session.report_progress(told := told + len(item), message=item)
        facts = {"run": run.id, "status": run.status, "output": run.output}
        if run.status == RunStatus.SUCCEEDED:
            return _result(answers.answer(run), facts)
        if run.status not in UNENDED:
            return _result(str(answers.failure(run)), facts, is_error=True)
        wait = await answers.wait_of(request, run)
        words = f"{wait.words} Do not ask again: show_run will have the answer, under {run.id}."
        return _result(words, facts | {"note": words})


def _result(text: str, facts: Any = None, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=pydantic_core.to_jsonable_python(facts),
        is_error=is_error,
    )
