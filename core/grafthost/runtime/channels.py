"""Reading from a sandbox: bounded, and with the kernel's word on who wrote."""

import array
import asyncio
import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

LOG_TAIL_BYTES = 64 << 10
_CREDENTIALS = struct.Struct("3i")


class Packet(NamedTuple):
    data: bytes  # empty once the other end has closed
    pid: int  # the sender, as the host numbers it; 0 if the host cannot see it
    descriptors: list[int]


def prepare(channel: socket.socket) -> socket.socket:
    channel.setblocking(False)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    return channel


def receive_now(channel: socket.socket, *, with_descriptor: bool = False) -> Packet:
    """Raises BlockingIOError when there is nothing to read."""
    # The kernel closes any descriptors that find no room.
    room = socket.CMSG_SPACE(_CREDENTIALS.size) + (socket.CMSG_LEN(4) if with_descriptor else 0)
    try:
        data, extras, _, _ = channel.recvmsg(256 << 10, room, socket.MSG_CMSG_CLOEXEC)
    except ConnectionResetError:
        return Packet(b"", 0, [])
    found = {kind: content for _, kind, content in extras}
    pid = _CREDENTIALS.unpack(found[socket.SCM_CREDENTIALS])[0] if data else 0
    return Packet(data, pid, list(array.array("i", found.get(socket.SCM_RIGHTS, b""))))


async def receive(channel: socket.socket, *, with_descriptor: bool = False) -> Packet:
    await readable(channel)
    return receive_now(channel, with_descriptor=with_descriptor)


async def readable(channel: socket.socket, timeout: float | None = None) -> bool:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await ready.wait()
    finally:
        loop.remove_reader(channel)
    return ready.is_set()


class Log:
    """A pipe for standard output and error, of which only the end is kept."""

    def __init__(self, on_bytes: Callable[[int], None]) -> None:
        self._on_bytes = on_bytes
        self._tail = b""
        self._reading, self.writing_end = os.pipe()
        self._open = True
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self._read)

    def close(self) -> str:
        self._read()
        self._stop()
        return self._tail.decode(errors="replace")

    def _read(self) -> None:
        if not self._open:
            return
        try:
            data = os.read(self._reading, 1 << 20)
        except BlockingIOError:
            return
        if not data:
            self._stop()
        self._tail = (self._tail + data)[-LOG_TAIL_BYTES:]
        self._on_bytes(len(data))

    def _stop(self) -> None:
        if self._open:
            self._open = False
            asyncio.get_running_loop().remove_reader(self._reading)
            os.close(self._reading)
