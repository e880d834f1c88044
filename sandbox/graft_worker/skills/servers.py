"""MCP servers as tools. A command runs in this sandbox; a URL is reached by the door."""

import functools
import json
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

from graft_worker.failures import DoorError, Failure
from graft_worker.host import Host
from graft_worker.plan import Package, Plan
from graft_worker.tools import Tool

Json = dict[str, Any]


class Unusable(Failure):
    def __init__(self, server: str, reason: object) -> None:
        super().__init__(f"the MCP server {server} is left out: {reason}")


class McpToolError(Exception):
    """A tool's own report that it failed."""


class Connection(Protocol):
    """Both answers are MCP's own results, as JSON."""

    def list_tools(self) -> Json: ...
    def call_tool(self, name: str, arguments: Json) -> Json: ...


@dataclass
class Server:
    name: str
    settings: Json
    package: Package
    listing: Json | None = None  # where it is known, a run starts the server only to call it

    def tools(self, host: Host, running: ExitStack) -> list[Tool]:
        connection = self.start(running) if self.is_local else _AtTheDoor(host, self.name)
        return [
            Tool(
                each["name"],
                each.get("description") or each.get("title") or "",
                {"type": "object", "properties": {}, **(each.get("inputSchema") or {})},
                functools.partial(_call, connection, each["name"]),
            )
            for each in (self.listing or self.list_tools(connection))["tools"]
        ]

    @property
    def is_local(self) -> bool:
        return bool(self.settings["command"])

    def start(self, running: ExitStack) -> Connection:
        from graft_worker.skills.stdio import Subprocess  # only repos that name one have `mcp`

        # The agent's own server works where the run does, which is writable.
        folder = self.package.root if self.package.is_skill else None
        return running.enter_context(Subprocess(self.settings, folder))

    def list_tools(self, connection: Connection) -> Json:
        try:
            return connection.list_tools()
        except (ConnectionError, DoorError) as error:
            raise Unusable(self.name, error) from None


@dataclass(frozen=True)
class _AtTheDoor:
    host: Host
    server: str

    def list_tools(self) -> Json:
        return dict(self.host.knock("mcp", {"server": self.server}))

    def call_tool(self, name: str, arguments: Json) -> Json:
        request = {"server": self.server, "tool": name, "arguments": arguments}
        return dict(self.host.knock("mcp", request))


def declared(plan: Plan, notes: list[str]) -> list[Server]:
    servers: dict[str, Server] = {}
    for package in plan.packages:
        for name, settings in package.manifest["options"]["mcp"].items():
            first = servers.setdefault(name, Server(name, settings, package))
            if first.settings != settings:
                reason = f"{first.package.name} has one of that name too; rename one"
                notes.append(str(Unusable(f"{name} of {package.name}", reason)))
    return list(servers.values())


def survey(servers: list[Server]) -> list[str]:
    """Learn the tools of the local servers once, for all runs. Says which did not start."""
    if not (local := [server for server in servers if server.is_local]):
        return []
    from concurrent.futures import ThreadPoolExecutor

    from graft_worker.skills.stdio import leaving_no_threads

    def ask(server: Server) -> str | None:
        with ExitStack() as running:
            try:
                server.listing = server.list_tools(server.start(running))
            except Unusable as error:
                return str(error)
        return None

    with leaving_no_threads(), ThreadPoolExecutor(8) as threads:
        return list(filter(None, threads.map(ask, local)))


def _call(connection: Connection, name: str, arguments: Json) -> str:
    result = connection.call_tool(name, arguments)
    text = "\n".join(map(_text_of, result.get("content") or []))
    if not text and result.get("structuredContent") is not None:
        text = json.dumps(result["structuredContent"], ensure_ascii=False)
    if result.get("isError"):
        raise McpToolError(text)
    return text


def _text_of(content: Json) -> str:
    inner = content.get("resource") or content
    if inner.get("text") is not None:
        return str(inner["text"])
    return f"[{content.get('type')}, not shown: {inner.get('uri') or inner.get('mimeType')}]"
