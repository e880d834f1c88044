"""The host's end of one Router process, and the calls in flight there."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pydantic_core

Json = dict[str, Any]
_QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or importing downloads a price list
    "LITELLM_MODE": "PRODUCTION",  # or it loads any .env that it finds
    "LITELLM_LOG": "CRITICAL",
}


class Exchange(NamedTuple):
    send: Callable[[Json], None]
    replies: asyncio.Queue[Json]


class Link:
    """It takes orders at once, and keeps them until its process is there."""

    def __init__(self, setup: Json, on_fault: Callable[[str], None]) -> None:
        self.is_open = True
        self.has_started = asyncio.Event()
        self.windows: dict[str, int | None] = {}
        self.terms: dict[str, Json] = {}
        self._on_fault = on_fault
        self._ids = itertools.count()
        self._replies: dict[int, asyncio.Queue[Json]] = {}
        self._early = bytearray()
        self._writer: asyncio.StreamWriter | None = None
        self._send(setup)  # by the socket, as it may hold keys

    @contextmanager
    def exchange(self) -> Iterator[Exchange]:
        id = next(self._ids)
        replies = self._replies[id] = asyncio.Queue()
        try:
            yield Exchange(lambda message: self._send({"id": id, **message}), replies)
        except BaseException:
            self._send({"id": id})  # abandoned
            raise
        finally:
            del self._replies[id]
            self._hang_up_if_done()

    def retire(self) -> None:
        """The process ends when its calls have."""
        self.is_open = False
        self._hang_up_if_done()

    async def run(self) -> None:
        ours, theirs = socket.socketpair()
        with self._process(theirs):
            reader, self._writer = await asyncio.open_unix_connection(sock=ours, limit=1 << 30)
            self._writer.write(self._early)
            self._hang_up_if_done()
            try:
                with suppress(ConnectionError):
                    while line := await reader.readline():
                        self._take(json.loads(line))
            finally:
                self._writer.close()

    @contextmanager
    def _process(self, channel: socket.socket) -> Iterator[None]:
        try:
            with channel:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "grafthost.door.router"],
                    stdin=channel.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the host to handle
                    env=_QUIET | os.environ,
                )
            try:
                yield
            finally:
                process.kill()
                process.wait()
        finally:
            self.is_open = False
            self.has_started.set()
            for replies in self._replies.values():
                stopped = "the Router stopped; check model_list and the host's log"
                replies.put_nowait({"error": stopped, "status": None})

    def _take(self, reply: Json) -> None:
        if "id" not in reply:
            for fault in reply["faults"]:
                self._on_fault(fault)
            self.windows, self.terms = reply["windows"], reply["terms"]
            self.has_started.set()
        elif replies := self._replies.get(reply["id"]):
            replies.put_nowait(reply)

    def _send(self, message: Json) -> None:
        line = pydantic_core.to_json(message) + b"\n"
        if self._writer is None:
            self._early += line
        elif not self._writer.is_closing():
            self._writer.write(line)

    def _hang_up_if_done(self) -> None:
        if self._writer and not self.is_open and not self._replies:
            self._writer.close()
