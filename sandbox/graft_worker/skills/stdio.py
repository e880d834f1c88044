"""An MCP server as a subprocess, started at its first use. It works with `mcp` 1 and 2."""

import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO, cast

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.types import PaginatedRequestParams

START_SECONDS = 30
MAX_PAGES = 100


class Subprocess(ExitStack):
    def __init__(self, settings: dict[str, Any], folder: Path | None) -> None:
        super().__init__()
        self._settings = settings
        self._folder = folder
        self._starting = threading.Lock()  # frameworks call tools side by side
        self._started: tuple[BlockingPortal, ClientSession] | None = None

    def list_tools(self) -> dict[str, Any]:
        try:
            return {"tools": self._ask(_list_tools)}
        except Exception as error:  # each release of mcp has errors of its own
            raise ConnectionError(_reason(error)) from error

    def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return _as_json(self._ask(lambda session: session.call_tool(name, arguments)))

    def _ask(self, question: Callable[[ClientSession], Any]) -> Any:
        with self._starting:
            self._started = self._started or self._start()
        portal, session = self._started
        return portal.call(question, session)

    def _start(self) -> tuple[BlockingPortal, ClientSession]:
        parameters = self._parameters()
        log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - this is the stack
        self.callback(lambda: sys.stderr.write(_tail(log)))
        # The session's event loop has a thread of its own, so plain and async agents can share it.
        portal = self.enter_context(start_blocking_portal())
        try:
            session = portal.wrap_async_context_manager(_session(parameters, log))
            return portal, self.enter_context(session)
        except Exception as error:  # noqa: BLE001 - as above
            last_words = _tail(log).strip().rpartition("\n")[2][-300:]
            said = f"; it said: {last_words}" if last_words else ""
            raise ConnectionError(f"it did not start: {_reason(error)}{said}") from None

    def _parameters(self) -> StdioServerParameters:
        command = _expand(self._settings["command"])
        if command in ("python", "python3"):
            command = sys.executable  # which has the repo's dependencies
        elif "/" not in command and not shutil.which(command):
            advice = "add the package that provides it to the repo's dependencies"
            raise ConnectionError(f"there is no command {command!r} in the sandbox; {advice}")
        added = {name: _expand(value) for name, value in self._settings["env"].items()}
        return StdioServerParameters(
            command=command,
            args=[_expand(each) for each in self._settings["args"]],
            env={**os.environ, **added},  # the way to the door; a sandbox holds no real secret
            cwd=self._folder,
        )


@contextmanager
def leaving_no_threads() -> Iterator[None]:
    """asyncio's and anyio's helpers end a moment late, and a parent with threads cannot fork."""
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(1)


@asynccontextmanager
async def _session(server: StdioServerParameters, log: IO[bytes]) -> AsyncIterator[ClientSession]:
    async with (
        stdio_client(server, cast(TextIO, log)) as (reader, writer),
        ClientSession(reader, writer) as session,
    ):
        with anyio.fail_after(START_SECONDS):
            await session.initialize()
        yield session


async def _list_tools(session: ClientSession) -> list[dict[str, Any]]:
    with anyio.fail_after(START_SECONDS):
        pages = [_as_json(await session.list_tools())]
        while (cursor := pages[-1].get("nextCursor")) and len(pages) < MAX_PAGES:
            following = PaginatedRequestParams(cursor=cursor)
            pages.append(_as_json(await session.list_tools(params=following)))
    return [tool for page in pages for tool in page["tools"]]


def _as_json(result: Any) -> dict[str, Any]:
    return dict(result.model_dump(mode="json", by_alias=True))


def _expand(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name not in os.environ and default is None:
            advice = "request it in secrets or variables, and have it granted"
            raise ConnectionError(f"{name} is not set; {advice}")
        return os.environ.get(name, default)

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


def _reason(error: BaseException) -> str:
    while group := getattr(error, "exceptions", None):
        error = group[0]
    return f"no answer in {START_SECONDS} s" if isinstance(error, TimeoutError) else str(error)


def _tail(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - 8_000))
    return log.read().decode(errors="replace")
