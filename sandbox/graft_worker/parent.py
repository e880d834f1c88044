"""The warm parent: loads the agent once, then forks for each job that the host sends."""

import gc
import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from graft_worker import clients, fork
from graft_worker.imports import Imports
from graft_worker.jobs import Jobs
from graft_worker.keeper import adopt_orphans, children, kill_children
from graft_worker.plan import Plan

IMPORT_THRESHOLD = 54_321


def serve(box: str, control: socket.socket) -> NoReturn:
    plan = Plan.read(Path(box))
    adopt_orphans()
    resource.setrlimit(resource.RLIMIT_DATA, (plan.memory_bytes, plan.memory_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    door_port = plan.door_port or _lend_listener(control)
    for port in () if plan.door_port else plan.tunnel_ports:
        _lend_listener(control, port)
    _send(control, {"started": True})
    welcome, (log,) = _receive(control, 256 << 10)
    fork.redirect_output(log)
    os.environ.update(plan.variables | welcome["secrets"])
    clients.point_at_door(door_port, welcome["key"], plan.variables)
    _make_importable(plan)

    parent = Parent(control, plan)
    try:
        _send(control, parent.preload() if plan.preload else {"ready": True})
        parent.serve()
    finally:
        kill_children(spare=set())
        os._exit(0)  # threads that repo code started must not keep the sandbox alive


class Parent:
    def __init__(self, control: socket.socket, plan: Plan) -> None:
        self.control = control
        self.plan = plan
        self.jobs = Jobs(plan)
        self.forks: dict[int, tuple[int, int]] = {}  # pidfd → the host's number for it, pid
        self.restore_signal: Callable[[], object] = lambda: None

    def preload(self) -> dict[str, Any]:
        fork.enter_scratch(self.plan, "load")
        with _collecting_seldom():
            report = self._load()
        if "failure" in report:
            return report
        # A fork has none of its parent's threads or children, but keeps the locks they held.
        if threading.active_count() > 1 or children(spare=set()):
            return report | {"forkable": False}
        clients.warm_up()
        # Repo code may have told the kernel to reap children, whose exit codes we need.
        handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.restore_signal = lambda: signal.signal(signal.SIGCHLD, handler)
        gc.freeze()  # a collection in a fork would otherwise copy every page
        return report

    def _load(self) -> dict[str, Any]:
        imports = Imports()
        with imports.intercepted():
            from graft_worker import adapters, loader  # noqa: F401 - a bare probe has no packages

            adapters.name_default_model(self.plan)
            if self.plan.imports is not None:
                imports.make_ahead(self.plan.imports)
                self._stand_by()
            imports.watch()
            report = self.jobs.preload()
        if misfit := imports.misfit():
            return {"failure": {"kind": "misfit", "message": misfit}}
        return report | {"imports": imports.steps}

    def _stand_by(self) -> None:
        """Wait for the next commit's files."""
        clients.warm_up()
        _send(self.control, {"ready": True})
        _receive(self.control)
        fork.link_files(self.plan)

    def serve(self) -> None:
        while True:
            poller = select.poll()
            for watched in (self.control.fileno(), *self.forks):
                poller.register(watched, select.POLLIN)
            for ready, _ in poller.poll():
                if ready in self.forks:
                    self._bury(ready)
                    continue
                order, descriptors = _receive(self.control)
                if "fork" in order:
                    self._fork(order["fork"], *descriptors)
                else:
                    self._kill(order["kill"])

    def _fork(self, number: int, channel: int, log: int) -> None:
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            try:
                self.control.close()
                for pidfd in self.forks:
                    os.close(pidfd)
                self.restore_signal()
                adopt_orphans()
                fork.work(self.jobs, str(number), channel, log)
            finally:
                os._exit(1)
        os.close(channel)
        os.close(log)
        self.forks[os.pidfd_open(pid)] = (number, pid)

    def _kill(self, number: int) -> None:
        for known, pid in self.forks.values():
            if known == number:
                os.kill(pid, signal.SIGKILL)

    def _bury(self, pidfd: int) -> None:
        number, pid = self.forks.pop(pidfd)
        os.close(pidfd)
        _, status = os.waitpid(pid, 0)
        kill_children(spare={pid for _, pid in self.forks.values()})
        _send(self.control, {"exited": number, "code": os.waitstatus_to_exitcode(status)})
        shutil.rmtree(self.plan.scratch / str(number), ignore_errors=True)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports leave little garbage, and looking for it is up to a fifth of their time."""
    usual = gc.get_threshold()
    gc.set_threshold(IMPORT_THRESHOLD)
    yield
    if gc.get_threshold()[0] == IMPORT_THRESHOLD:  # or repo code has chosen its own
        gc.set_threshold(*usual)


def _lend_listener(control: socket.socket, wanted: int = 0) -> int:
    """Bind a port on the sandbox's own loopback, for the host to serve."""
    with socket.create_server(("127.0.0.1", wanted)) as listener:
        socket.send_fds(control, [b"{}"], [listener.fileno()])
        port: int = listener.getsockname()[1]
    return port


def _send(control: socket.socket, message: dict[str, Any]) -> None:
    # A plain write, so that the kernel names this process as the sender in every sandbox.
    os.write(control.fileno(), json.dumps(message, ensure_ascii=False).encode(errors="replace"))


def _receive(control: socket.socket, size: int = 4096) -> tuple[dict[str, Any], list[int]]:
    message, descriptors, _, _ = socket.recv_fds(control, size, 2)
    if not message:
        raise EOFError("the host is gone")
    return json.loads(message), descriptors


def _make_importable(plan: Plan) -> None:
    roots = [root for package in plan.packages for root in package.import_roots]
    roots.append(str(plan.metadata))
    sys.path[:1] = roots  # in place of the working directory
    os.environ["PYTHONPATH"] = os.pathsep.join(roots)
