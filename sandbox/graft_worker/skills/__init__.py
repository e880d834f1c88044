"""What an agent's skills add to it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from graft_worker.host import Host
from graft_worker.plan import Plan
from graft_worker.plugins import Plugins
from graft_worker.skills import folders, packages, servers
from graft_worker.skills.library import PROMPT, Library
from graft_worker.tools import Tool, tool_name


class Skills:
    def __init__(self, plugins: Plugins) -> None:
        self.notes: list[str] = []  # what is broken or odd, though the agent can run without it
        self._plugins = plugins
        self._running = ExitStack()
        found = folders.find(plugins.plan, self.notes)
        self._servers = servers.declared(plugins.plan, self.notes)
        packages.load(plugins, _offering_more(plugins.plan))
        self._library = Library(found).tools() if found else []
        self.prompt = PROMPT if found else ""  # follows the agent's own instructions
        self.notes += servers.survey(self._servers)

    def tools_for(self, host: Host) -> list[Callable[..., Any]]:
        """The tools that exist only during a run."""
        offered = [("skills", tool) for tool in self._library]
        for server in self._servers:
            try:
                offered += [(server.name, tool) for tool in server.tools(host, self._running)]
            except servers.Unusable as error:
                print(error, file=sys.stderr)
        tools: dict[str, Tool] = {}
        for owner, tool in offered:
            name = _free_name(tool.name, owner, {*self._plugins.tools, *tools})
            tools[name] = Tool(name, tool.description, tool.parameters, tool.call)
        return list(tools.values())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Spans one run, and stops the MCP servers that it started."""
        try:
            yield
        finally:
            self._running.close()  # told nothing of the run's error, which anyio would wrap


def _offering_more(plan: Plan) -> set[int]:
    """The skill repos that are of use without any Python."""
    return {
        index
        for index, package in enumerate(plan.packages)
        if package.manifest.get("has_skill_folders") or package.manifest["options"]["mcp"]
    }


def _free_name(name: str, owner: str, taken: set[str]) -> str:
    free, attempt = name, 0
    while free in taken:
        attempt += 1
        free = tool_name(f"{owner[:24]}{attempt if attempt > 1 else ''}_{name}")
    return free
