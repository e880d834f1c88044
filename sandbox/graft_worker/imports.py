"""Lets a standby import an agent's libraries before it has the agent's files.

Each load lists the imports that it made of libraries, and the next standby makes those ahead. The
new commit may keep them only if it asks for each itself, in that order, having changed nothing that
a library could notice. So no commit chooses what is in another's process.
"""

import builtins
import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

MAX_STEPS = 500
_PYTHONS_OWN = sys.path[1:]  # as yet without the repo's folders
_import, _import_module = builtins.__import__, importlib.import_module


class Imports:
    """A step is `module` or `module:member`. What a library imports in turn is part of its step."""

    def __init__(self) -> None:
        self._steps: list[str] = []
        self._ahead: list[str] = []  # made, and not yet asked for
        self._implied: set[str] = set()  # those of them that a later one asked for
        self._sought: dict[str, object] = {}  # the top-level names that they needed, as found
        self._variables: dict[
            str, dict[str, str]
        ] = {}  # that each set, kept back until it is asked
        self._path: set[str] = set()  # every folder that was on the path at some import
        self._first = set(sys.modules)
        self._surroundings = Surroundings()
        self._on_step: Callable[[str], None] | None = None

    @property
    def steps(self) -> list[str]:
        return [*self._steps, *self._ahead][:MAX_STEPS]

    @contextmanager
    def intercepted(self) -> Iterator[None]:
        """Libraries keep `import_module` for themselves, so this spans their own import too."""

        def statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            package = globals.get("__package__") if level else None
            self._see("." * level + name, package, fromlist or ())
            return _import(name, globals, locals, fromlist, level)

        def import_module(name: str, package: str | None = None) -> Any:
            self._see(name, package, ())
            return _import_module(name, package)

        builtins.__import__, importlib.import_module = statement, import_module
        try:
            yield
        finally:
            self._on_step = None
            if builtins.__import__ is statement:  # or repo code has put in its own
                builtins.__import__ = _import
            if importlib.import_module is import_module:
                importlib.import_module = _import_module

    def make_ahead(self, steps: Sequence[str]) -> None:
        self._on_step = self._imply
        sys.meta_path.insert(0, spy := _Spy())
        untouched = dict(os.environ)
        for step in dict.fromkeys(steps):
            if _is_library(_top(step)):  # the list comes from a process that ran repo code
                before = set(os.environ.items())
                _make(step)
                self._ahead.append(step)
                self._variables[step] = dict(os.environ.items() - before)
        os.environ.clear()
        os.environ.update(untouched)
        sys.meta_path.remove(spy)
        names = {*spy.names, *sys.modules} - self._first
        self._sought = {name: sys.modules.get(name) for name in names if "." not in name}

    def watch(self) -> None:
        """From here on, repo code may run."""
        importlib.invalidate_caches()
        self._surroundings.accept()
        self._on_step = self._follow

    def misfit(self) -> str | None:
        """Why the load might have gone otherwise, had nothing been imported ahead."""
        if self._due:
            return f"it does not come to import {self._due} as the last commit did"
        seen = self._path.union(sys.path).difference(_PYTHONS_OWN)
        own = [each for each in seen if not _is_installed(each)]
        for name, found in self._sought.items():
            spec = PathFinder.find_spec(name, own)  # one without a loader is a mere folder
            is_replaced = sys.modules.get(name) is not found and (found or not _is_foreign(name))
            if (spec and spec.loader) or is_replaced:
                return f"it has a module of its own named {name}"
        return None

    @property
    def _due(self) -> str | None:
        return next((step for step in self._ahead if step not in self._implied), None)

    def _see(self, name: str, package: str | None, members: Sequence[str]) -> None:
        if self._on_step and (package or not name.startswith(".")):
            name = importlib.util.resolve_name(name, package)
            for step in (name, *(f"{name}:{member}" for member in members)):
                if self._on_step is not None:  # a step may have ended the watch
                    self._on_step(step)

    def _imply(self, step: str) -> None:
        """A library may remember what it imported lazily, and then does not ask again."""
        if step in self._ahead:
            self._implied.add(step)

    def _follow(self, step: str) -> None:
        self._path.update(sys.path)
        if not _is_foreign(_top(step)):
            return
        if step in self._ahead or not _is_made(step):
            self._on_step = None
            if self._surroundings.have_changed():
                return
            try:
                self._take(step)
            finally:
                self._on_step = self._follow
                if not self._due:  # which would have met whatever this step changed
                    self._surroundings.accept()
        self._surroundings.include(step.replace(":", "."))

    def _take(self, step: str) -> None:
        count = len(sys.modules)
        _make(step)
        if step in self._implied:
            self._set_variables_of([step])
        if step == self._due:
            claimed = self._ahead.index(step) + 1
            self._set_variables_of(self._ahead[:claimed])
            self._steps += self._ahead[:claimed]
            del self._ahead[:claimed]
        elif len(sys.modules) > count and _is_library(_top(step)):
            self._steps.append(step)

    def _set_variables_of(self, steps: Sequence[str]) -> None:
        for step in steps:
            os.environ.update(self._variables.pop(step, {}))
        self._surroundings.accept_settings()


class Surroundings:
    """What repo code can change, and a library may read as it is imported."""

    def __init__(self) -> None:
        self._settings: object = None
        self._tables = {"": (sys.modules, dict(sys.modules))}  # each as it is, and as it was

    def include(self, name: str) -> None:
        """To patch a module, code must first import it."""
        while name and name not in self._tables:
            table = getattr(sys.modules.get(name), "__dict__", {})
            self._tables[name] = table, dict(table)
            name = name.rpartition(".")[0]

    def accept_settings(self) -> None:
        self._settings = _settings(has_dotenv=False)

    def accept(self) -> None:
        self.accept_settings()
        self._tables = {name: (table, dict(table)) for name, (table, _) in self._tables.items()}

    def have_changed(self) -> bool:
        return _settings(has_dotenv=Path(".env").exists()) != self._settings or any(
            table.get(key) is not value
            for table, before in self._tables.values()
            for key, value in before.items()
            if not str(key).startswith("_")  # libraries keep their own caches under such names
        )


class _Spy:
    """A finder that finds nothing. It learns of the imports that fail too."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        self.names.add(name)


def _settings(has_dotenv: bool) -> object:
    return {**os.environ, "PYTHONPATH": ""}, list(sys.meta_path), has_dotenv


def _top(step: str) -> str:
    return step.partition(":")[0].partition(".")[0]


def _make(step: str) -> None:
    name, *members = step.split(":")
    _import(name, fromlist=members)


def _is_made(step: str) -> bool:
    name, _, member = step.partition(":")
    module = sys.modules.get(name)
    return module is not None and (not member or member in getattr(module, "__dict__", ()))


def _is_foreign(top: str) -> bool:
    return top in sys.stdlib_module_names or _is_library(top)


@functools.cache
def _is_library(top: str) -> bool:
    """Is all of it in the environment?"""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top):
            return all(map(_is_installed, spec.submodule_search_locations or [str(spec.origin)]))
    return False


def _is_installed(place: object) -> bool:
    return str(place).startswith(f"{sys.prefix}/")
