"""A scene sets up a feature at one size, and yields what a user then does, to be timed."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks import meters

COMMAND, REST, WEBHOOK, V1, PAGE = "Command", "REST", "Webhook", "`/v1`", "Page"
AG_UI, A2A, MCP = "AG-UI", "A2A", "MCP"


@dataclass
class Scene:
    play: Callable
    unit: str
    sizes: tuple[int, ...]


@dataclass
class Act:
    """`do` gives something true if the answer was right."""

    interface: str
    title: str
    do: Callable
    once: bool = False  # it cannot be repeated


def scene(unit, *sizes):
    """The first size is a usual one."""
    return lambda play: Scene(play, unit, sizes)


def perform(act):
    began = time.perf_counter()
    assert act.do(), f"{act.title} gave a wrong answer"
    return time.perf_counter() - began


def measure(act, pid, seconds):
    """Repeats the act for that long. CPU time includes what the host does after it has answered."""
    meters.settle(pid)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak so far
    memory, peak = meters.megabytes(pid), _peak_megabytes(pid)
    cpu, of_commands = meters.cpu_clock(pid), _commands_cpu_seconds()
    times = [perform(act)]
    while not act.once and sum(times) < seconds:
        times.append(perform(act))
    meters.settle(pid)
    return {
        "times": len(times),
        "wall_ms": 1000 * statistics.median(times),
        "host_cpu_ms": 1000 * cpu() / len(times),
        "command_cpu_ms": 1000 * (_commands_cpu_seconds() - of_commands) / len(times),
        "kept_mb": meters.megabytes(pid) - memory,
        "peak_mb": _peak_megabytes(pid) - peak,
    }


def _peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _commands_cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
