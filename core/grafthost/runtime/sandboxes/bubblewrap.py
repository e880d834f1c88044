"""Confines with namespaces. The quickest to start, so agents prefer it."""

import shutil
from pathlib import Path

from grafthost.errors import Unavailable
from grafthost.runtime.sandboxes.base import TMP_LINK, Child, Mount, OnTheHost, Spec, system_paths


class Bubblewrap(OnTheHost):
    name = "bubblewrap"
    advice = "install the bubblewrap package, and allow user namespaces"
    has_own_network = True

    def __init__(self, home: Path) -> None:
        self._home = home

    def locate(self, mount: Mount) -> str:
        return f"/graft/{mount.name}"

    async def launch(self, spec: Spec) -> Child:
        program = shutil.which("bwrap")
        if program is None:
            raise Unavailable("sandbox", "bwrap is not installed")
        command = [program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
        command += ["--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        shared = system_paths(self._home, spec.runtime)
        for path in shared:
            command += ["--ro-bind", path, path]
        if not any(path.startswith("/tmp/") for path in shared):
            command += ["--symlink", TMP_LINK, "/tmp"]
        for mount in spec.mounts:
            flag = "--bind" if mount.writable else "--ro-bind"
            command += [flag, str(mount.folder), self.locate(mount)]
        # Both would otherwise be writable memory that no limit counts.
        command += ["--size", str(64 << 20), "--tmpfs", "/dev/shm"]
        command += ["--remount-ro", "/dev", "--remount-ro", "/"]
        return Child([*command, "--", *spec.command], spec.environment)
