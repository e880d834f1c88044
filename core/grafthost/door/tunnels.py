"""Connections for protocols other than HTTP. The door sees that one was made, and not what for."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial

from grafthost.common.concurrency import Background
from grafthost.door.outside import in_time
from grafthost.door.outward_visit import OutwardVisit
from grafthost.door.proxy import posing_as
from grafthost.door.requests import Identify, result
from grafthost.door.transport import Streams, connect
from grafthost.door.visit import MAX_REFUSALS
from grafthost.errors import GraftError, Unavailable
from grafthost.ledger.tables import Call, Effect

ADDRESS = "127.0.0.1"
MAX_CONNECTIONS = 128  # for each tunnel of a worker; more wait their turn
CHUNK_BYTES = 65_536


async def serve(name: str, listener: socket.socket, identify: Identify) -> None:
    """Serves one tunnel's port in one worker. A connection that is refused is closed."""
    room, connections = asyncio.Semaphore(MAX_CONNECTIONS), Background()

    async def admit(client: socket.socket, port: int) -> None:
        with client, suppress(GraftError, OSError):
            visit = await identify(None, port, listener.getsockname()[1])
            if isinstance(visit, OutwardVisit) and visit.is_open and not visit.is_confined:
                await asyncio.wait([visit.connections.start(_carry(visit, name, client))])

    listener.setblocking(False)
    try:
        while await room.acquire():
            client, (_, port) = await asyncio.get_running_loop().sock_accept(listener)
            connections.start(admit(client, port)).add_done_callback(lambda _: room.release())
    finally:
        await connections.finish()


async def _carry(visit: OutwardVisit, name: str, client: socket.socket) -> None:
    await _clear(visit, name)
    far, is_tls = await _open(visit, name)
    with closing(far.writer), suppress(OSError):
        near = await _take_up(client.dup(), is_tls)
        with closing(near.writer):
            outward = _pour(near, far, partial(_clear, visit, name))
            await asyncio.gather(outward, _pour(far, near))


async def _clear(visit: OutwardVisit, name: str) -> None:
    """A marked run needs approval, also for a connection that it made before it was marked."""
    if not visit.suspicion:
        return
    if name not in visit.tunnel_requests:
        _, grant = await visit.outside.permit_tunnel(visit.run.agent_id, name)
        if name not in visit.tunnel_requests:  # another connection may have asked meanwhile
            summary = f"Use the tunnel {name}, to {grant.to}"
            visit.tunnel_requests[name] = visit.ask_person("connection", summary)
    await result(visit.tunnel_requests[name])


async def _open(visit: OutwardVisit, name: str) -> tuple[Streams, bool]:
    """A replay never gets a connection from the journal: there it is a doubt, or an error."""
    opened = []

    async def act(call: Call) -> None:
        if name in visit.finished_tunnels:
            raise visit.finished_tunnels[name]
        agent, grant = await visit.outside.permit_tunnel(visit.run.agent_id, name)
        visit.check_course(call, f"a connection to {grant.to}, through the tunnel {name}")
        try:
            far = await connect(agent.name, name, grant)
        except Unavailable as error:  # the agent sees only a closed connection
            visit.refusals = list(dict.fromkeys([*visit.refusals, str(error)]))[:MAX_REFUSALS]
            raise
        opened.append((far, grant.tls))
        await in_time(partial(visit.prepare, call, f"the grant of the tunnel {name}"))
        call.effect = Effect.COMMITTED

    def hang_up(_: object) -> None:
        for far, _ in opened:
            far.writer.close()

    asked = visit.ask("tunnel", {"name": name}, act, writes=True)
    try:
        await result(asked)
    except BaseException:
        asked.add_done_callback(hang_up)
        raise
    return opened[0]


async def _take_up(client: socket.socket, is_tls: bool) -> Streams:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    tls = posing_as(ADDRESS) if is_tls else None
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, client, ssl=tls)
    return Streams(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


async def _pour(
    source: Streams, sink: Streams, before_each: Callable[[], Awaitable[None]] | None = None
) -> None:
    while data := await source.reader.read(CHUNK_BYTES):
        if before_each:
            await before_each()
        if sink.writer.is_closing():
            return
        sink.writer.write(data)
        await sink.writer.drain()
    if sink.writer.can_write_eof() and not sink.writer.is_closing():
        sink.writer.write_eof()
    else:
        sink.writer.close()
