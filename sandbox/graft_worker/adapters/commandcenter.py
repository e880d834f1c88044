"""Runs a CommandCenter repo, whose code expects to write beside itself."""

import dataclasses
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from graft_worker import adapters
from graft_worker.adapters import copilot
from graft_worker.adapters.base import Adapter, Turn
from graft_worker.adapters.platform_tools import NAMES, platform_tools
from graft_worker.entries import import_entry
from graft_worker.host import Host
from graft_worker.plan import Plan
from graft_worker.plugins import LoadError, blaming
from graft_worker.tools import Toolbox


class RepoAdapter(Adapter):
    """Each run imports the repo's own modules again, from a copy that is its alone.

    Paths such as `Path(__file__).resolve()` are fixed at import, so a fork could not move them.
    The packages that those modules import stay warm.
    """

    def __init__(self, plan: Plan) -> None:
        self.original = plan.packages[0]
        self.convention = self.original.manifest["convention"]
        super().__init__(None, plan)

    def prepare(self) -> None:
        copilot.stand_in()
        self.agent = self._load()
        Toolbox(platform_tools(Host("", self.plan.data_dir), []))  # imports what schemas need
        self.notes += self.agent.notes
        self.objections += self.agent.objections
        if lacking := [name for name in self.convention["tool_scope"] or () if name not in NAMES]:
            self.notes.append(f"config.json: Graft has no platform tool {', '.join(lacking)}")

    def answer(self, turn: Turn) -> Any:
        if self._loaded_by != os.getpid():
            self.agent = self._load()
        scope = self.convention["tool_scope"] or NAMES
        offered = platform_tools(turn.host, self.options["agents"])
        turn.host.tools += [tool for tool in offered if tool.__name__ in scope]
        return self.agent.graft_run(turn.event, turn.host)

    def _load(self) -> Adapter:
        self._loaded_by = os.getpid()
        with blaming("manifest", "the checkout cannot be copied", 0):
            self._move_to(_writable_copy(self.original.root))
        package = self.plan.packages[0]
        label = package.manifest["entry"]
        agent = adapters.agent_from(import_entry(package), label, self.plan)
        self._fit(agent)
        return adapters.adapter_for(agent, label, self.plan)

    def _fit(self, agent: Any) -> None:
        """Hold the agent to config.json's tier and its scope of tools."""
        settings = getattr(agent, "default_options", {})
        if self.options["model"]:
            settings["model"] = self.options["model"]
        if scope := self.convention["own_tool_scope"]:
            tools = settings.get("tools") or getattr(agent, "tools", [])
            kept = [t for t in tools if getattr(t, "name", getattr(t, "__name__", "")) in scope]
            if tools and not kept:
                message = "config.json: own_tool_scope names none of the agent's tools"
                raise LoadError("manifest", f"{message}; correct it, or remove it")
            tools[:] = kept

    def _move_to(self, copy: Path) -> None:
        package = self.plan.packages[0]
        old = str(package.root)

        def moved(path: str) -> str:
            return f"{copy}{path[len(old) :]}" if f"{path}/".startswith(f"{old}/") else path

        for name, module in list(sys.modules.items()):
            if any(moved(place) != place for place in _places(module)):
                del sys.modules[name]
        sys.path[:] = dict.fromkeys(map(moved, sys.path))
        os.environ["PYTHONPATH"] = ":".join(map(moved, os.environ["PYTHONPATH"].split(":")))
        roots = list(map(moved, package.import_roots))
        self.plan.packages[0] = dataclasses.replace(package, root=copy, import_roots=roots)
        os.chdir(copy)


def _places(module: Any) -> list[str]:
    members = getattr(module, "__dict__", {})  # a lazy module imports on any other look-up
    file = members.get("__file__")
    return [file] if isinstance(file, str) else list(getattr(members.get("__path__"), "_path", ()))


def _writable_copy(root: Path) -> Path:
    copy = Path(tempfile.mkdtemp(), "checkout").resolve()
    shutil.copytree(root, copy, symlinks=True, copy_function=_copy_file)
    for folder, _, _ in os.walk(copy):
        Path(folder).chmod(0o755)
    return copy


def _copy_file(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    if Path(source).stat().st_mode & 0o100:
        Path(target).chmod(0o755)
