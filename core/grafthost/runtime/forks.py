"""The host's end of one fork, which does one job."""

import asyncio
import os
import signal
import socket
from contextlib import suppress
from typing import Any

import pydantic_core
from pydantic import BaseModel, Field, ValidationError

from grafthost.runtime import channels
from grafthost.settings import Limits


class Fault(BaseModel):
    kind: str = Field(pattern=r"^[a-z_]{1,32}$")
    message: str
    traceback: str = ""
    package: int = 0  # which checkout failed to load


class Outcome(BaseModel):
    output: Any = None
    error: Fault | None = None
    log: str = ""


class Fork:
    def __init__(self, number: int, limits: Limits) -> None:
        loop = asyncio.get_running_loop()
        self.number = number
        self.pid = 0
        self.outcome: asyncio.Future[Outcome] = loop.create_future()
        self.gone = asyncio.Event()
        self._limits = limits
        self._answer = bytearray()
        self._output_bytes = 0
        self._log = channels.Log(self.count_output)
        ours, theirs = socket.socketpair()
        self._channel = channels.prepare(ours)
        self._their_ends = [theirs.detach(), self._log.writing_end]
        loop.add_reader(self._channel, self._read)

    def hand_over(self, control: socket.socket) -> None:
        try:
            socket.send_fds(control, [b'{"fork": %d}' % self.number], self._their_ends)
        finally:
            for descriptor in self._their_ends:
                os.close(descriptor)

    async def send(self, job: dict[str, Any]) -> None:
        with suppress(OSError):  # it has died, and its parent is about to say how
            line = pydantic_core.to_json(job) + b"\n"
            await asyncio.get_running_loop().sock_sendall(self._channel, line)

    def count_output(self, size: int) -> None:
        self._output_bytes += size
        if self._output_bytes > self._limits.output_mb << 20:
            self.fail(
                "limit", f"the agent's output passed the limit of {self._limits.output_mb} MB"
            )

    def fail(self, kind: str, message: str) -> None:
        self._settle(Outcome(error=Fault(kind=kind, message=message)))

    def exited(self, code: int) -> None:
        while self._read():
            pass
        how = f"exited with code {code}" if code >= 0 else f"was killed ({signal.strsignal(-code)})"
        self.fail("crash", f"the agent {how} before it answered")
        self.gone.set()

    def close(self) -> str:
        """Release the descriptors, and return the end of the log."""
        self.fail("aborted", "the job was ended")
        self._channel.close()
        return self._log.close()

    def _read(self) -> bool:
        if self.outcome.done():
            return False
        try:
            packet = channels.receive_now(self._channel)
        except BlockingIOError:
            return False
        if not packet.data:
            asyncio.get_running_loop().remove_reader(self._channel)
            return False
        self.pid = self.pid or packet.pid
        self._answer += packet.data
        self.count_output(len(packet.data))
        if packet.data.endswith(b"\n"):
            try:
                self._settle(Outcome.model_validate_json(self._answer))
            except ValidationError as error:
                self.fail(
                    "output", f"the agent's answer cannot be read: {error.errors()[0]['msg']}"
                )
        return True

    def _settle(self, outcome: Outcome) -> None:
        if not self.outcome.done():
            asyncio.get_running_loop().remove_reader(self._channel)
            self.outcome.set_result(outcome)
