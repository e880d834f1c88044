"""The host's end of one sandboxed parent process and its forks."""

import asyncio
import itertools
import json
import os
import secrets
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from grafthost.common import folders
from grafthost.common.concurrency import Background
from grafthost.door import tunnels
from grafthost.door.app import door_for
from grafthost.door.visit import Visit, new_key
from grafthost.errors import Refused, Unauthorized, Unavailable
from grafthost.repos.checkouts import Checkout
from grafthost.runtime import channels, processes
from grafthost.runtime.boxes import Box, Contents
from grafthost.runtime.forks import Fault, Fork, Outcome
from grafthost.runtime.sandboxes.base import Process, Sandbox
from grafthost.secrets.values import Redactor
from grafthost.settings import Limits

LAUNCH_SECONDS = 60
FIRST_TUNNEL_PORT = 20_100  # in a sandbox with a network of its own
# How long a parent may take to end a fork before the whole sandbox is ended instead.
OBEY_SECONDS = 5


class Report(BaseModel):
    """Anything that the parent says once repo code may have run in it."""

    failure: Fault | None = None
    notes: list[str] = []
    needs_attention: bool = False  # it runs, but `graft check` should not pass it
    forkable: bool = True
    imports: list[str] = []  # those of libraries, which a standby could make for the next commit
    exited: int | None = None
    code: int = Field(0, ge=-64, le=255)


class Worker:
    def __init__(self, sandbox: Sandbox, box: Box, limits: Limits) -> None:
        self.sandbox = sandbox
        self.pid = 0
        self.alive = True
        self.notes: list[str] = []  # what the agent's author should know
        self.imports: list[str] = []
        self._box = box
        self._limits = limits
        self._key = new_key()
        self._shared_keys = [self._key]
        self._loaded: asyncio.Future[Report] = asyncio.get_running_loop().create_future()
        self._numbers = itertools.count()
        self._forks: dict[int, Fork] = {}
        self._visits: dict[Fork, Visit] = {}
        self._spare: Fork | None = None
        self._process: Process | None = None
        self._log_bytes = 0
        self._redact = Redactor()
        self._resources = ExitStack()
        self._background = Background()
        self._closing: asyncio.Task[str] | None = None

    @property
    def loading(self) -> bool:
        return self.alive and not self._loaded.done()

    @property
    def busy(self) -> bool:
        return self.loading or (self.alive and len(self._forks) > bool(self._spare))

    @property
    def at_work(self) -> list[int]:
        """The processes that are held to a run's limits, each with its descendants."""
        return [fork.pid for fork in self._forks.values()] if self._loaded.done() else [self.pid]

    @property
    def closed(self) -> bool:
        return self._closing is not None and self._closing.done()

    async def start(self, contents: Contents) -> Report:
        """Launch the sandbox, and wait until it has loaded what it should or failed to."""
        try:
            await self._launch(contents)
        except (OSError, EOFError) as error:
            said = await self.close() or error
            raise Unavailable("sandbox", f"{self.sandbox.name} did not start: {said}") from None
        return await self._report(self._limits.load_seconds)

    async def take_on(self, checkouts: Sequence[Checkout], seconds: float) -> Report:
        """Have a standby load these. Raises OSError if it cannot be given them."""
        self._loaded = asyncio.get_running_loop().create_future()
        await asyncio.to_thread(self._box.fill, checkouts)
        self._control.send(b"{}")
        return await self._report(min(seconds, self._limits.load_seconds))

    async def do(self, job: dict[str, Any], seconds: float, visit: Visit | None = None) -> Outcome:
        """Run one job in a fork. Without a visit, the door is shut to it."""
        spare, self._spare = self._spare, None
        fork = spare if spare and not spare.outcome.done() else self._fork()
        if spare and spare is not fork:
            self._retire(spare)
        if visit:
            self._visits[fork] = visit
            visit.on_output = fork.count_output
            visit.on_hold = lambda: fork.fail("waiting", "the run is waiting")
        try:
            async with asyncio.timeout(seconds):
                await fork.send({**job, "key": visit.key if visit else self._key})
                await asyncio.shield(fork.outcome)
        except TimeoutError:
            fork.fail("limit", f"it was still running after the time limit of {seconds:g} s")
        finally:
            self._visits.pop(fork, None)
            log = self._retire(fork)
        if visit and not visit.is_open:
            await fork.gone.wait()  # or it could act on the refusal of its unanswered call
        return fork.outcome.result().model_copy(update={"log": log})

    def prefork(self) -> None:
        """Have a fork waiting, so that the next job need not wait for one."""
        if self.alive and self._spare is None:
            self._spare = self._fork()

    def enforce_limits(self, trees: dict[int, list[processes.Process]]) -> None:
        for fork in self._forks.values():
            if excess := self._excess(trees.get(fork.pid, [])):
                fork.fail("limit", excess)
        if not self._loaded.done() and (excess := self._excess(trees.get(self.pid, []))):
            self.stop("limit", excess)

    def stop(self, kind: str, reason: str) -> None:
        """Fail whatever is under way, and end the sandbox."""
        self.alive = False
        if not self._loaded.done():
            self._loaded.set_result(Report(failure=Fault(kind=kind, message=reason)))
        for fork in self._forks.values():
            fork.fail(kind, reason)
            fork.gone.set()
        self._closing = self._closing or asyncio.create_task(self._close())

    async def close(self) -> str:
        self.stop("aborted", "the worker was stopped")
        assert self._closing
        return await asyncio.shield(self._closing)

    async def _report(self, seconds: float) -> Report:
        if not (await asyncio.wait([self._loaded], timeout=seconds))[0]:
            self.stop("limit", f"importing it took more than {seconds:g} s")
        return self._loaded.result()

    async def _close(self) -> str:
        await self._background.finish()
        if self._spare:
            self._spare.close()
        self._resources.close()
        printed = await self._process.end() if self._process else ""
        await asyncio.to_thread(folders.remove, self._box.folder)
        return self._redact(printed)

    async def _launch(self, contents: Contents) -> None:
        self._redact = Redactor(contents.secrets.values())
        runtime = await self.sandbox.runtime()
        # The door's listener comes first, and then one for each tunnel.
        count, listeners = 1 + len(contents.tunnels), []
        ports: list[Any] = [None, *range(FIRST_TUNNEL_PORT, FIRST_TUNNEL_PORT + count - 1)]
        if not self.sandbox.has_own_network:
            bound = (socket.create_server(("127.0.0.1", 0)) for _ in range(count))
            listeners = list(map(self._resources.enter_context, bound))
            ports = [listener.getsockname()[1] for listener in listeners]
        tunnel_ports = dict(zip(contents.tunnels, ports[1:], strict=True))
        with self._listen() as entrance:
            spec = await asyncio.to_thread(
                self._box.furnish,
                self.sandbox,
                runtime,
                contents,
                self._limits,
                ports[0],
                tunnel_ports,
            )
            self._process = await self.sandbox.launch(spec)
            self._control = self._resources.enter_context(await self._accept(entrance))
        (self._box.door / "socket").unlink()
        while len(listeners) < count:
            lent = await channels.receive(self._control, with_descriptor=True)
            if not lent.descriptors:
                raise EOFError("the worker exited")
            listeners.append(
                self._resources.enter_context(socket.socket(fileno=lent.descriptors[0]))
            )
        self.pid = (await channels.receive(self._control)).pid
        if not processes.can_follow(self.pid):
            raise EOFError("the host cannot see its processes in /proc/PID/task/PID/children")

        door = door_for(self._identify)
        await door.open(listeners[0])
        self._resources.callback(door.close)
        for name, listener in zip(contents.tunnels, listeners[1:], strict=True):
            self._background.start(tunnels.serve(name, listener, self._identify))
        # A grant may take the place of a model client's key, as GOOGLE_API_KEY does.
        self._shared_keys += filter(None, {**contents.variables, **contents.secrets}.values())
        log = channels.Log(self._count_log)
        self._resources.callback(log.close)
        try:
            welcome = json.dumps({"key": self._key, "secrets": contents.secrets}).encode()
            socket.send_fds(self._control, [welcome], [log.writing_end])
        finally:
            os.close(log.writing_end)
        self._background.start(self._listen_to_parent())

    def _listen(self) -> socket.socket:
        entrance = channels.prepare(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        folder = os.open(self._box.door, os.O_RDONLY)
        try:
            entrance.bind(f"/proc/self/fd/{folder}/socket")  # its own path may pass 107 bytes
        finally:
            os.close(folder)
        entrance.listen()
        return entrance

    async def _accept(self, entrance: socket.socket) -> socket.socket:
        assert self._process
        async with asyncio.timeout(LAUNCH_SECONDS):
            while not await channels.readable(entrance, timeout=0.25):
                if await self._process.exited():
                    raise EOFError("the worker exited")
        return channels.prepare(entrance.accept()[0])

    async def _listen_to_parent(self) -> None:
        with suppress(ValidationError):
            while (packet := await channels.receive(self._control)).data:
                said = Report.model_validate_json(packet.data).model_dump()
                report = Report.model_validate(self._redact(said))
                if not self._loaded.done():
                    self._loaded.set_result(report)
                elif report.exited in self._forks:
                    self._forks[report.exited].exited(report.code)
        doing = "" if self._loaded.done() else " while it was being imported"
        self.stop("crash", f"the agent's process exited{doing}")

    def _fork(self) -> Fork:
        fork = Fork(next(self._numbers), self._limits)
        self._forks[fork.number] = fork
        try:
            fork.hand_over(self._control)
        except OSError:
            self.stop("crash", "the agent's worker stopped answering")
        return fork

    def _retire(self, fork: Fork) -> str:
        log = fork.close()
        if self.alive:
            self._background.start(self._see_gone(fork))
        return log

    async def _see_gone(self, fork: Fork) -> None:
        try:
            if not fork.gone.is_set():
                self._control.send(b'{"kill": %d}' % fork.number)
            async with asyncio.timeout(OBEY_SECONDS):
                await fork.gone.wait()
        except OSError:  # a timeout is one too
            self.stop("crash", "the agent's worker stopped answering")
        del self._forks[fork.number]

    async def _identify(self, key: str | None, client_port: int, server_port: int) -> Visit:
        """A client of the proxy has no key."""
        for visit in self._visits.values():
            if key and secrets.compare_digest(key.encode(), visit.key.encode()):
                return visit
        if key is not None and not any(
            secrets.compare_digest(key.encode(), each.encode()) for each in self._shared_keys
        ):
            raise Unauthorized("the door takes only the key that Graft put in the environment")
        # A client made at import time has the same key in every run: see who holds its socket.
        pids = {fork.pid: fork for fork in self._visits}
        holder = await asyncio.to_thread(
            processes.socket_holder, self.pid, list(pids), client_port, server_port
        )
        if holder is None or pids[holder] not in self._visits:
            raise Refused("the door answers only during a run, and not at import time or in tests")
        return self._visits[pids[holder]]

    def _count_log(self, size: int) -> None:
        self._log_bytes += size
        if self._log_bytes > self._limits.output_mb << 20:
            self.stop("limit", f"its output passed the limit of {self._limits.output_mb} MB")

    def _excess(self, group: list[processes.Process]) -> str | None:
        if len(group) > self._limits.processes:
            return f"it started more than the limit of {self._limits.processes} processes"
        if processes.uses_more_memory(group, self._limits.memory_mb << 20):
            return f"it ran out of memory: the limit is {self._limits.memory_mb} MB"
        return None
