"""What processes use, together with all that they started, as Linux accounts for it."""

import os
import platform
import time
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import descendants

TICKS = os.sysconf("SC_CLK_TCK")
GLANCE = 0.04


def _of_each(roots, read):
    found = {}
    for pid in {pid for root in roots for pid in (root, *descendants(root))}:
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            found[pid] = read(Path(f"/proc/{pid}"))
    return found


def cpu_clock(*roots):
    """A function that gives the CPU seconds used since now.

    A run's fork counts, as its parent waits for it. A sandbox that is killed meanwhile does not.
    """

    def read(process):
        fields = (process / "stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / TICKS  # user and system: its own, and its children's

    before = _of_each(roots, read)
    return lambda: sum(now - before.get(pid, 0) for pid, now in _of_each(roots, read).items())


def megabytes(*roots):
    """Proportional set size, in which a page that several processes share counts once."""

    def read(process):
        lines = (process / "smaps_rollup").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024

    return sum(_of_each(roots, read).values())


def settle(*roots, seconds=20):
    """Wait for work that goes on after an answer, so that it slows nothing that is timed next."""
    for _ in range(round(seconds / GLANCE)):
        used = cpu_clock(*roots)
        time.sleep(GLANCE)
        if not used():
            return


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(names, platform.machine())}, "
        f"{gigabytes:.0f} GB, Linux {platform.release()}"
    )
