"""Imports the object that a manifest or an operator names as the agent."""

import difflib
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from graft_worker.plan import Package
from graft_worker.plugins import LoadError, blaming, refuse_taken_name


def import_entry(package: Package) -> Any:
    """The manifest's entry is `module:object` or `path/file.py:object`; the object is optional."""
    entry = package.manifest["entry"]
    place, _, attributes = entry.partition(":")
    for folder in (package.manifest["convention"] or {}).get("folders", ()):
        sys.path += [str(package.root / folder), str(package.root / folder / "src")]
    with blaming("import", f"{place} does not import", 0):
        found = _import_file(package, place) if place.endswith(".py") else _import_module(place)
        for name in filter(None, attributes.split(".")):
            if not hasattr(found, name):
                public = [each for each in dir(found) if not each.startswith("_")]
                nearest = difflib.get_close_matches(name, public, 1)
                advice = f"did you mean {nearest[0]}?" if nearest else "define it, or name another"
                raise LoadError("entry_point", f"{place} has no {name}; {advice}")
            found = getattr(found, name)
    return found


def _import_module(name: str) -> ModuleType:
    refuse_taken_name(name, 0)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        advice = "name one at the top of the repo or under src/, or give a path/file.py"
        raise LoadError("entry_point", f"there is no module {name}; {advice}") from None


def _import_file(package: Package, place: str) -> ModuleType:
    """Import it under the name that its own imports expect."""
    file = package.root / place
    if not file.is_file():
        raise LoadError("entry_point", f"there is no file {place}; name the agent's file")
    top = file
    while top != package.root and (top.parent / "__init__.py").is_file():
        top = top.parent
    # A script expects to import what lies beside it, and a package what lies beside the package.
    if top != package.root:
        sys.path.insert(len(package.import_roots), str(top.parent))
    below = file.relative_to(top).with_suffix("").parts if top != file else ()
    name = _name_in_roots(package, top) or _import_by_path(package, top)
    return importlib.import_module(".".join([name, *below]).removesuffix(".__init__"))


def _name_in_roots(package: Package, top: Path) -> str | None:
    """The name of a module or package, if Python would find this very one by it."""
    if top == package.root:
        return None
    nearest = next(root for root in package.import_roots if top.is_relative_to(root))
    dotted = top.relative_to(nearest).with_suffix("").parts
    # A lone file may import from its folder with a dot, which needs the folder in its name.
    for parts in (dotted, dotted[-1:]) if top.is_file() else (dotted[-1:], dotted):
        head = top.parents[len(parts) - 1] / parts[0]
        spec = importlib.util.find_spec(parts[0]) if all(map(str.isidentifier, parts)) else None
        if spec and (
            str(head) in (spec.submodule_search_locations or ()) or spec.origin == f"{head}.py"
        ):
            return ".".join(parts)
    return None


def _import_by_path(package: Package, top: Path) -> str:
    """For what no import statement can reach: the repo itself, or `my agent.py`."""
    name = re.sub(r"\W", "_", package.name if top == package.root else top.stem)
    if name in sys.modules or importlib.util.find_spec(name):
        name = f"_{name}_entry"
    spec = importlib.util.spec_from_file_location(
        name, top / "__init__.py" if top.is_dir() else top
    )
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return name
