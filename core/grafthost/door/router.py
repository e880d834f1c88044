"""The host's one LiteLLM Router, as a process of its own.

Importing LiteLLM takes seconds and each call costs milliseconds of CPU, none of which should hold
up the host. Requests and replies are JSON lines on the socket that is standard input.
"""

import asyncio
import gc
import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import uvloop

Json = dict[str, Any]


async def serve() -> None:
    gc.disable()  # all that starting makes is kept, so looking for garbage only slows it
    from grafthost.door.router_actions import ACTIONS
    from grafthost.door.router_gate import Line, line
    from grafthost.door.router_setup import Setup

    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0), limit=1 << 30)

    def send(reply: Json) -> None:
        writer.write(json.dumps(reply).encode() + b"\n")

    setup = Setup(**json.loads(await reader.readline()))
    send(setup.report())
    gc.freeze()  # or a full collection walks all of LiteLLM in the middle of some call
    gc.enable()
    calls: dict[int, tuple[asyncio.Task[None], Line]] = {}

    async def answer(own: Line, action: str, request: Json) -> None:
        line.set(own)
        try:
            own.send(await ACTIONS[action](setup.router, request, own.pass_on))
        except Exception as error:  # noqa: BLE001 - each provider raises its own
            own.fail(error)

    def begin(id: int, action: str, request: Json) -> None:
        own = Line(lambda reply: send({"id": id, **reply}))
        if fault := setup.fault_of(request["model"]):
            return own.send({"error": fault, "status": HTTPStatus.FAILED_DEPENDENCY})
        task = asyncio.create_task(answer(own, action, request))
        calls[id] = task, own
        return task.add_done_callback(lambda _: calls.pop(id))

    async for order in _orders(reader):
        if "request" in order:
            begin(**order)
        elif order["id"] in calls:
            task, own = calls[order["id"]]
            if "permit" in order:
                own.permits.put_nowait(order["permit"])
            else:
                task.cancel()
    os._exit(0)  # the host is gone


async def _orders(reader: asyncio.StreamReader) -> AsyncIterator[Json]:
    with suppress(ConnectionError):  # the host was killed with replies unread
        while text := await reader.readline():
            yield json.loads(text)


if __name__ == "__main__":
    sys.exit(uvloop.run(serve()))
