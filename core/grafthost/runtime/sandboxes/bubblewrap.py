"""Confines with namespaces. The quickest to start, so agents prefer it."""

import shutil
from pathlib import Path

from grafthost.errors import Unavailable
from grafthost.runtime.sandboxes.base import (
    Child,
    Mount,
    OnTheHost,
    Spec,
    system_paths,
    under_own_root,
)


class Bubblewrap(OnTheHost):
    name = "bubblewrap"
    advice = "install the bubblewrap package, and allow user namespaces"
    has_own_network = True

    def __init__(self, home: Path) -> None:
        self._home = home

    def locate(self, mount: Mount) -> str:
        return under_own_root(mount)

    async def launch(self, spec: Spec) -> Child:
        program = shutil.which("bwrap")
        if program is None:
            raise Unavailable("sandbox", "bwrap is not installed")
        command = [program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
        command += ["--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for mount in spec.mounts:
            flag = "--bind" if mount.writable else "--ro-bind"
            command += [flag, str(mount.folder), self.locate(mount)]
        for path in system_paths(self._home, spec.runtime):  # last, as Python may be under /tmp
            command += ["--ro-bind", path, path]
        hosts = spec.mounts[0].folder / "hosts"
        hosts.write_text("127.0.0.1 localhost sandbox\n::1 localhost\n")
        command += ["--ro-bind", str(hosts), "/etc/hosts"]
        # Both would otherwise be writable memory that no limit counts.
        command += ["--size", str(64 << 20), "--tmpfs", "/dev/shm"]
        command += ["--remount-ro", "/dev", "--remount-ro", "/"]
        return Child([*command, "--", *spec.command], spec.environment)
