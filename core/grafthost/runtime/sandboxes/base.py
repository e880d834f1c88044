"""What every sandbox does."""

import asyncio
import functools
import os
import platform
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from grafthost.errors import Unavailable
from grafthost.repos.supply.installer import HOST_PYTHON
from grafthost.repos.supply.pythons import Runtime
from grafthost.settings import Limits

HOST_RUNTIME = Runtime(HOST_PYTHON, platform.python_version())
TMP = "tmp"  # the mount that is /tmp, in a sandbox with a root of its own
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"),
    *("/usr/include", "/usr/libexec", "/usr/share", "/usr/local/bin", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"),
    *("/etc/os-release", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)


@dataclass(frozen=True)
class Mount:
    name: str
    folder: Path
    writable: bool = False


@dataclass(frozen=True)
class Spec:
    command: list[str]
    environment: dict[str, str]
    mounts: list[Mount]
    runtime: Runtime
    limits: Limits
    runs: int  # how many at once, for limits that only a whole sandbox can have
    door_port: int | None  # on the host's loopback, for a sandbox with no network of its own
    tunnel_ports: Sequence[int] = ()  # likewise


class Process(Protocol):
    async def exited(self) -> bool: ...

    async def end(self) -> str:
        """End all that is in the sandbox, and return what its launch printed."""


class Sandbox(Protocol):
    name: str
    advice: str  # how to get it working
    has_own_network: bool
    uid: int

    def locate(self, mount: Mount) -> str:
        """The mount's path, as seen from inside."""

    async def runtime(self) -> Runtime: ...

    async def launch(self, spec: Spec) -> Process: ...


class OnTheHost:
    """For sandboxes that run the host's own Python, as the host's user."""

    uid = os.geteuid()

    def locate(self, mount: Mount) -> str:
        return str(mount.folder)

    async def runtime(self) -> Runtime:
        return HOST_RUNTIME


def under_own_root(mount: Mount) -> str:
    return "/tmp" if mount.name == TMP else f"/graft/{mount.name}"


class Child:
    """A sandbox that is a child process. One that `ends_itself` does so when its input closes."""

    def __init__(
        self, command: Sequence[str], environment: dict[str, str], *, ends_itself: bool = False
    ) -> None:
        self._ends_itself = ends_itself
        self._process = subprocess.Popen(
            command,
            env=environment,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    async def exited(self) -> bool:
        return self._process.poll() is not None

    async def end(self) -> str:
        if self._process.poll() is None and not self._ends_itself:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        try:
            printed, _ = await asyncio.to_thread(self._process.communicate, timeout=10)
        except subprocess.TimeoutExpired:
            with self._process:  # which closes its pipes, and reaps it
                self._process.kill()
            return ""
        return printed[-2000:].decode(errors="replace").strip()


@functools.cache
def system_paths(home: Path, runtime: Runtime) -> Sequence[str]:
    """The programs and libraries that a sandbox on the host may read."""
    prefix = Path(runtime.python).parents[1]
    python = [runtime.python, f"/etc/python{runtime.minor}"]
    python += [str(prefix / name) for name in ("lib", "lib64", "include")]
    paths = [str(path) for path in (*_SYSTEM, *python) if Path(path).exists()]
    if shared := next((path for path in paths if home.is_relative_to(Path(path).resolve())), None):
        raise Unavailable(
            "sandbox", f"GRAFT_HOME is inside {shared}, which agents can read; move it"
        )
    return list(dict.fromkeys(paths))
