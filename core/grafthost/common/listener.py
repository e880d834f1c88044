"""Serves an ASGI app from a loop that has other work, and leaves signals to its owner."""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp


class Listener:
    def __init__(
        self, app: ASGIApp, keep_alive_seconds: int, protocol: type[asyncio.Protocol] | None = None
    ) -> None:
        config = uvicorn.Config(
            app,
            http=protocol or "httptools",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=keep_alive_seconds,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)

    async def open(self, listener: socket.socket) -> None:
        await self._server.startup([listener])

    async def drain(self, seconds: float) -> None:
        """Let the requests under way finish, for a while, and then close."""
        for server in self._server.servers:
            server.close()
        if requests := self._server.server_state.tasks:
            await asyncio.wait(requests, timeout=seconds)
        self.close()
        for request in requests:
            request.cancel()

    def close(self) -> None:
        for server in self._server.servers:
            server.close()
        for connection in list(self._server.server_state.connections):
            connection.transport.close()
