"""Imports entry points, and registers their hooks with pluggy."""

import difflib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import importlib_metadata
import pluggy

from graft_worker import hookspecs
from graft_worker.awaiting import settle
from graft_worker.failures import Failure, describe
from graft_worker.plan import Plan
from graft_worker.tools import tool_for

AGENTS, SKILLS = "grafthost.agents", "grafthost.skills"
_LIBRARY = Path(inspect.__file__).parent
HOOKS = [name for name in vars(hookspecs) if name.startswith("graft_")]


class LoadError(Failure):
    def __init__(self, kind: str, message: str, package: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.package = package

    def report(self, plan: Plan) -> dict[str, Any]:
        report = {**describe(self, plan), "traceback": "", "package": self.package}
        if self.__cause__ is not None:
            cause = describe(self.__cause__, plan)
            report["message"] += f": {cause['message']}"
            report["traceback"] = cause["traceback"]
            if place := _last_place_in_a_repo(self.__cause__, plan):
                report["package"], where = place
                report["message"] += f" (at {plan.shorten(where)})"
            report["message"] += _next_step(self.__cause__)
        return report


class Plugins:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.manager = pluggy.PluginManager("grafthost")
        self.manager.add_hookspecs(hookspecs)
        self.tools: dict[str, Callable[..., Any]] = {}

    def add(self, plugin: Any, entry: importlib_metadata.EntryPoint | str, index: int) -> None:
        if not self.manager.is_registered(plugin):
            _register(self.manager, plugin, entry if isinstance(entry, str) else entry.value, index)
            _collect_tools(self.manager, plugin, index, self.tools)


def is_commandcenter(plan: Plan) -> bool:
    convention = plan.packages[0].manifest.get("convention")
    return bool(convention and convention["format"] == "commandcenter")


def entry_points(plan: Plan, index: int) -> importlib_metadata.EntryPoints:
    # The host wrote this metadata: a bare checkout has none.
    name, is_skill = plan.packages[index].name, plan.packages[index].is_skill
    (distribution,) = importlib_metadata.distributions(name=name, path=[str(plan.metadata)])
    declared: importlib_metadata.EntryPoints = distribution.entry_points
    # CommandCenter's skills are plain packages, which the agent imports.
    if is_skill and not declared.select(group=SKILLS) and not is_commandcenter(plan):
        advice = f'add [project.entry-points."{SKILLS}"] to its pyproject.toml'
        raise LoadError("entry_point", f"the skill {name} has no entry point: {advice}", index)
    return declared.select(group=SKILLS if is_skill else AGENTS)


def import_entry_point(entry_point: importlib_metadata.EntryPoint, index: int) -> Any:
    label = f'the entry point {entry_point.name} = "{entry_point.value}"'
    with blaming("import", f"{label} does not import", index):
        refuse_taken_name(entry_point.module, index)
        try:
            plugin = entry_point.load()
        except ModuleNotFoundError as error:
            if f"{entry_point.module}.".startswith(f"{error.name}."):
                message = f"{label} names a module that does not exist"
                raise LoadError("entry_point", message, index) from None
            raise
        except AttributeError as error:
            if error.name in (entry_point.attr or "").split("."):
                message = f"{label} names an object that does not exist"
                raise LoadError("entry_point", message, index) from None
            raise
        return plugin() if inspect.isclass(plugin) else plugin


def refuse_taken_name(module: str, index: int) -> None:
    """An import would quietly give Python's own module, once the worker has used it."""
    top = module.partition(".")[0]
    spec = importlib.util.find_spec(top) if top in sys.stdlib_module_names else None
    if spec and (not spec.has_location or Path(str(spec.origin)).is_relative_to(_LIBRARY)):
        message = f"the module {top} has the name of one in Python's library; rename it"
        raise LoadError("entry_point", message, index)


def _register(manager: pluggy.PluginManager, plugin: Any, label: str, index: int) -> None:
    with blaming("hook", f"{label} has a hook that does not fit", index):
        manager.register(plugin, f"{label} ({index})" if index else label)
    marked = [caller.name for caller in manager.get_hookcallers(plugin) or []]
    try:
        manager.check_pending()
    except pluggy.PluginValidationError:
        unknown = next(name for name in marked if name not in HOOKS)
        (nearest,) = difflib.get_close_matches(unknown, HOOKS, 1, 0)
        message = f"{label} has the unknown hook {unknown}; did you mean {nearest}?"
        raise LoadError("hook", message, index) from None
    if unmarked := [name for name in HOOKS if hasattr(plugin, name) and name not in marked]:
        advice = 'decorate it with pluggy.HookimplMarker("grafthost")'
        raise LoadError("hook", f"{label} defines {unmarked[0]}: {advice}", index)
    if not marked:
        message = f"{label} implements neither of {' and '.join(HOOKS)}"
        raise LoadError("hook", message, index)


def _collect_tools(
    manager: pluggy.PluginManager, plugin: Any, index: int, tools: dict[str, Callable[..., Any]]
) -> None:
    others = [other for other in manager.get_plugins() if other is not plugin]
    with blaming("hook", "graft_tools must return a list of typed functions", index):
        for functions in manager.subset_hook_caller("graft_tools", others)():
            for function in settle(functions):
                name = tool_for(function).name
                if tools.setdefault(name, function) != function:
                    raise LoadError("hook", f"two tools are named {name}; rename one", index)


@contextmanager
def blaming(kind: str, message: str, index: int) -> Iterator[None]:
    try:
        yield
    except LoadError:
        raise
    except BaseException as error:
        raise LoadError(kind, message, index) from error


def _next_step(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return "; declare the package that holds it, or correct the import"
    if isinstance(error, KeyError) and re.fullmatch(r"'[A-Z][A-Z0-9_]+'", str(error)):
        return "; if that is an environment variable, give it with graft grant"
    return ""


def _last_place_in_a_repo(error: BaseException, plan: Plan) -> tuple[int, str] | None:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for file, line in reversed(places):
        for index, package in enumerate(plan.packages):
            if Path(file).is_relative_to(package.root):
                return index, f"{file}:{line}"
    return None
