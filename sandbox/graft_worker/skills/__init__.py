"""What an agent's skills add to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from graft_worker.host import Host
from graft_worker.plugins import Plugins, entry_points, import_entry_point


class Skills:
    def __init__(self) -> None:
        self.prompt = ""  # follows the agent's own instructions
        self.notes: list[str] = []

    def tools_for(self, host: Host) -> list[Callable[..., Any]]:
        """The tools that exist only during a run."""
        return []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Spans one run."""
        yield


def load(plugins: Plugins) -> Skills:
    for index, package in enumerate(plugins.plan.packages):
        for entry_point in entry_points(plugins.plan, index) if package.is_skill else ():
            plugins.add(import_entry_point(entry_point, index), entry_point, index)
    return Skills()
