"""Starts Graft's programs as forks of a process that has already imported them.

Each is a real process with its own arguments, variables, folder and streams. Only the imports are
saved, which are most of what a command, a host or a Router costs a test.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

FOLDER = "TEST_FORK_SERVERS"  # the variable through which xdist's workers and hosts find them
COMMAND, ROUTER = "grafthost.cli.main", "grafthost.door.router"
IMPORTS = {
    COMMAND: (
        *(COMMAND, "grafthost.web.server", "dbos", "docker", "alembic.command"),
        *("sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql.psycopg", "psycopg"),
        *("httpx", "httpcore", "anyio._backends._asyncio", "rich.console", "rich.table"),
        *("grafthost.cli.checkouts", "grafthost.cli.goal_files"),
    ),
    ROUTER: (
        *("grafthost.door.router_setup", "litellm.router", "litellm.router_rust.core"),
        *("openai.resources", "anyio._backends._asyncio"),
    ),
}


@contextmanager
def serving():
    """Each server imports when it is first asked for a process, and ends with its input."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ[FOLDER] = folder
        for program in IMPORTS:
            with socket.create_server(f"{folder}/{program}", family=socket.AF_UNIX) as listener:
                command = [sys.executable, "-P", __file__, program, str(listener.fileno())]
                server = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
            stack.enter_context(server)
        yield


def can_start(environment):
    """A fork is too late for the variables that Python reads as it starts."""

    def for_python(variables):
        return {name: variables[name] for name in variables if name.startswith("PYTHON")}

    return FOLDER in environment and for_python(environment) == for_python(os.environ)


class Fork:
    """What tests and hosts use of `subprocess.Popen`. The streams are files or descriptors."""

    def __init__(self, program, arguments, environment, streams, cwd=None):
        self.args, self.returncode = [program, *map(str, arguments)], None
        self._keeper = socket.socket(socket.AF_UNIX)
        self._keeper.connect(f"{environment[FOLDER]}/{program}")
        descriptors = [each if isinstance(each, int) else each.fileno() for each in streams]
        socket.send_fds(self._keeper, [b" "], descriptors)
        order = {
            "argv": self.args,
            "environment": environment,
            "cwd": str(Path(cwd or "").resolve()),
        }
        self._keeper.sendall(json.dumps(order).encode() + b"\n")
        self.pid = int(self._keeper.recv(8))

    def wait(self, timeout=None):
        if self.returncode is None:
            watch = select.poll()
            watch.register(self._keeper, select.POLLIN)
            if not watch.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._keeper:
                self.returncode = int(self._keeper.recv(8))
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(arguments, environment, cwd=None, input=""):
    """`subprocess.run`, for a `graft` command."""
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(input)
        streams[0].seek(0)
        command = Fork(COMMAND, arguments, environment, streams, cwd)
        try:
            command.wait()
        finally:
            command.kill()
        printed = [(each.seek(0), each.read())[1] for each in streams[1:]]
    return subprocess.CompletedProcess(command.args, command.returncode, *printed)


class _Popen(subprocess.Popen):
    """Within a forked host, makes its Router a fork too."""

    def __new__(cls, args, *_, **options):
        if not isinstance(args, list) or args[-2:] != ["-m", ROUTER]:
            return super().__new__(cls)
        with Path(os.devnull).open("w") as nowhere:
            return Fork(ROUTER, [], options["env"], [options["stdin"], nowhere, 2])


def _serve(program, listener):
    """Returns only in a fork, with its client's connection."""
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    os.environ.update(LITELLM_LOG="CRITICAL")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        for name in IMPORTS[program]:
            importlib.import_module(name)
        gc.freeze()
        client, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            gc.enable()
            return client
        client.close()
    os._exit(0)


def _keep(client):
    """Fork again, and tell the client how that process ends. Returns only in that process."""
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    with client.makefile("rb") as orders:
        order = json.loads(orders.readline())
    pid = os.fork()
    for number, stream in enumerate(streams):
        if pid == 0:
            os.dup2(stream, number)
        os.close(stream)
    if pid == 0:
        client.close()
        return order
    with suppress(OSError):
        client.sendall(b"%8d" % pid)
    if client in select.select([client, os.pidfd_open(pid)], [], [])[0]:
        os.kill(pid, signal.SIGKILL)  # the tests were interrupted
    with suppress(OSError):
        client.sendall(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _become(argv, environment, cwd):
    program, sys.argv = argv[0], ["graft", *argv[1:]]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, 1, "utf-8", errors, closefd=False)
        for number, mode, errors in [(0, "r", None), (1, "w", None), (2, "w", "backslashreplace")]
    )
    Path("/proc/self/comm").write_text(f"graft:{''.join(argv[1:2]) or 'router'}", errors="replace")
    if program == ROUTER:
        runpy.run_module(ROUTER, run_name="__main__")
    else:
        subprocess.Popen = _Popen
        sys.modules[COMMAND].main()


def _exit(code):
    """As Python would, but without taking apart every module."""
    threading._shutdown()
    atexit._run_exitfuncs()
    if isinstance(code, str):
        print(code, file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(1 if isinstance(code, str) else code or 0)


if __name__ == "__main__":
    order = _keep(_serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))))
    try:
        _exit(_become(**order))
    except SystemExit as ending:
        _exit(ending.code)
    except BaseException:  # noqa: BLE001 - as Python would report it
        _exit(traceback.format_exc())
