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
from http import HTTPStatus

import uvloop

from grafthost.door.router_actions import ACTIONS, Json
from grafthost.door.router_setup import Setup


async def serve() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0), limit=1 << 30)

    def send(reply: Json) -> None:
        writer.write(json.dumps(reply).encode() + b"\n")

    setup = Setup(**json.loads(await reader.readline()))
    send({"faults": list(dict.fromkeys(setup.faults.values()))})
    gc.freeze()  # or a full collection walks all of LiteLLM in the middle of some call
    calls: dict[int, asyncio.Task[None]] = {}

    async def answer(id: int, action: str, request: Json) -> None:
        def on_chunk(chunk: Json) -> None:
            send({"id": id, "chunk": chunk})

        try:
            send({"id": id, **await ACTIONS[action](setup.router, setup.fit(request), on_chunk)})
        except Exception as error:  # noqa: BLE001 - each provider raises its own
            send({"id": id, "error": str(error), "status": getattr(error, "status_code", None)})
        finally:
            del calls[id]

    while line := await reader.readline():
        order = json.loads(line)
        if "request" not in order:
            if abandoned := calls.get(order["id"]):
                abandoned.cancel()
        elif fault := setup.fault_of(order["request"]["model"]):
            send({"id": order["id"], "error": fault, "status": HTTPStatus.FAILED_DEPENDENCY})
        else:
            calls[order["id"]] = asyncio.create_task(answer(**order))
    os._exit(0)  # the host is gone


if __name__ == "__main__":
    sys.exit(uvloop.run(serve()))
