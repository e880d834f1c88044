"""Ends all that is in the sandbox once the host lets go of it.

The keeper holds on to whatever was imported before it, so this module imports little.
"""

import ctypes
import os
import select
import signal
import socket
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def connect(box: str) -> socket.socket:
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    folder = os.open(f"{box}/door", os.O_RDONLY)
    # Through the descriptor, as a socket's own path may not pass 107 bytes.
    control.connect(f"/proc/{os.getpid()}/fd/{folder}/socket")
    os.close(folder)
    return control


def leave_a_keeper(control: socket.socket) -> None:
    """Go on in a child. Repo code may keep that one too busy to notice that the host has died."""
    adopt_orphans()
    if child := os.fork():
        poller = select.poll()
        poller.register(control, select.POLLHUP)
        poller.register(os.pidfd_open(child), select.POLLIN)
        poller.poll()
        kill_children(spare=set())
        os._exit(0)


def adopt_orphans() -> None:
    """Keep daemons in this process's tree, where they can be counted and ended."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children(spare: set[int]) -> list[int]:
    me = os.getpid()
    others = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
    found = []
    for pid in others - spare - {me}:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            found.append(pid)
    return found


def kill_children(spare: set[int]) -> None:
    # Each round makes the next generation our own children.
    while strays := children(spare):
        for pid in strays:
            os.kill(pid, signal.SIGKILL)
        for pid in strays:
            os.waitpid(pid, 0)
