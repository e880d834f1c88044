"""The host's side of the Router: its process, and the calls in flight."""

import asyncio
import itertools
import json
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Literal

from grafthost.concurrency import Background, Shared
from grafthost.door.model_names import ModelNames
from grafthost.errors import Unavailable
from grafthost.settings import Settings

Json = dict[str, Any]
Action = Literal["complete", "embed", "count"]
_USUAL_STATUSES = frozenset(each for each in HTTPStatus if each >= HTTPStatus.BAD_REQUEST)
_FROM_ENVIRONMENT = "os.environ/"
_SECRET_WORDS = ("key", "secret", "token", "password", "credentials")
log = logging.getLogger(__name__)


class ProviderError(Unavailable):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__("credentials" if status in (401, 403) else "provider", message)
        self.status = HTTPStatus(status if status in _USUAL_STATUSES else HTTPStatus.BAD_GATEWAY)


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.catalogue = ModelNames(settings)
        self.names, self.choose = self.catalogue.chat, self.catalogue.choose
        self._ids = itertools.count()
        self._replies: dict[int, asyncio.Queue[Json]] = {}
        self._starting: Shared[None] = Shared()
        self._background = Background()
        self._writer: asyncio.StreamWriter | None = None

    async def perform(
        self, action: Action, request: Json, on_chunk: Callable[[Json], None] = lambda chunk: None
    ) -> Json:
        """The Router's reply: `response`, and where a model was called, `route` and `usage`."""
        self._check_variables(request["model"])
        await self.start()
        id = next(self._ids)
        replies = self._replies[id] = asyncio.Queue()
        self._send({"id": id, "action": action, "request": request})
        try:
            while "chunk" in (reply := await replies.get()):
                on_chunk(reply["chunk"])
        except asyncio.CancelledError:
            self._send({"id": id})
            raise
        finally:
            del self._replies[id]
        if "error" in reply:
            said = self._without_keys(reply["error"])
            raise ProviderError(f"the model {request['model']!r} failed: {said}", reply["status"])
        return reply

    async def start(self) -> None:
        if self._writer is None and self._settings.model_list:
            await self._starting.join(None, self._start)

    async def close(self) -> None:
        await self._background.finish()

    async def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "grafthost.door.router"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the host to handle
                env={
                    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or importing downloads a price list
                    "LITELLM_MODE": "PRODUCTION",  # or it loads any .env that it finds
                    "LITELLM_LOG": "CRITICAL",
                    **os.environ,
                },
            )
        reader, self._writer = await asyncio.open_unix_connection(sock=ours, limit=1 << 30)
        model_list = [each.model_dump() for each in self._settings.model_list]
        settings = {"num_retries": 2, **self._settings.router_settings}
        self._send({"settings": settings, "model_list": model_list})
        self._background.start(self._listen(process, reader, self._writer))

    async def _listen(
        self,
        process: subprocess.Popen[bytes],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        try:
            with suppress(ConnectionError):
                while line := await reader.readline():
                    reply = json.loads(line)
                    for fault in reply.get("faults", ()):
                        log.error("%s", self._without_keys(fault))
                    if replies := self._replies.get(reply.get("id")):
                        replies.put_nowait(reply)
        finally:
            self._writer = None  # the next call starts another
            writer.close()
            process.kill()
            process.wait()
            for replies in self._replies.values():
                stopped = "the Router stopped; check model_list and the host's log"
                replies.put_nowait({"error": stopped, "status": None})

    def _send(self, message: Json) -> None:
        if self._writer:
            self._writer.write(json.dumps(message).encode() + b"\n")

    def _check_variables(self, name: str) -> None:
        for each in self._settings.model_list:
            for value in map(str, each.litellm_params.values() if each.model_name == name else ()):
                variable = value.removeprefix(_FROM_ENVIRONMENT)
                if variable != value and variable not in os.environ:
                    message = f"the model {name!r} needs {variable} in the host's environment"
                    raise Unavailable("credentials", message)

    def _without_keys(self, text: str) -> str:
        """Providers quote the key that they reject, and this text goes to the agent."""
        configured = [
            item for each in self._settings.model_list for item in each.litellm_params.items()
        ]
        for name, value in (*configured, *os.environ.items()):
            secret = str(value)
            if secret.startswith(_FROM_ENVIRONMENT):
                secret = os.environ.get(secret.removeprefix(_FROM_ENVIRONMENT), "")
            if len(secret) >= 8 and any(word in name.lower() for word in _SECRET_WORDS):
                text = text.replace(secret, "[hidden]")
        return text[:2000]
