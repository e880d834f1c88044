"""The repo imports a package that it does not declare.

Anyone can publish a package under the name of an import, so that name alone is never trusted.
"""

import ast
import posixpath
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from itertools import chain

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from grafthost.errors import GraftError
from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools import declarations
from grafthost.repair.rules.tools.documents import decoded, value_at
from grafthost.repair.rules.tools.symptoms import missing_module, versions_of
from grafthost.repos.dependencies import projects
from grafthost.repos.dependencies.needs import Need, Place
from grafthost.repos.manifest import FILE

_DECLARING = (FILE, declarations.REQUIREMENTS, "setup.cfg", "setup.py")


def undeclared_dependency(case: Case) -> Iterator[Remedy]:
    module = missing_module(case)
    if not module or _is_own(case, module) or not (first := _provider(case, module)):
        return
    yield from _declaring(case, [first])
    # Python reports only the first that is missing.
    others = (_provider(case, each) for each in _top_level_imports(case) if not _is_own(case, each))
    every = {_name(each): each for each in [first, *others] if each}
    if len(every) > 1:
        yield from _declaring(case, list(every.values()))


def _declaring(case: Case, requirements: list[Requirement]) -> Iterator[Remedy]:
    if files := declarations.with_added(case.now, requirements):
        names = ", ".join(each.name for each in requirements)
        yield Remedy(f"Declare {names} in {min(files)}{declarations.lock_advice(case.now)}", files)


def _provider(case: Case, module: str) -> Requirement | None:
    """As the repo once declared it, or declares it for development, or else as the table has it."""
    prefixes = [module.rsplit(".", cut)[0] for cut in range(module.count(".") + 1)]
    known = next((known_packages()[each] for each in prefixes if each in known_packages()), None)
    names = [*filter(None, [known]), *map(canonicalize_name, prefixes)]
    if {*declarations.declared(case.now), *versions_of(case.failure.packages)} & {*names}:
        return None
    for before in case.versions(*_DECLARING):
        declared = declarations.declared(before)
        if found := next((declared[name] for name in names if name in declared), None):
            # Without its source, a private package's name would be looked up on the public index.
            return None if found.url or _has_a_source(before.read(FILE), found) else found
    if optional := next((need for need in _optional(case) if need.name in names), None):
        return None if optional.origin else Requirement(str(optional))
    installed = versions_of(case.last_good.packages if case.last_good else ())
    if known:
        return Requirement(f"{known}>={installed[known]}" if known in installed else known)
    return None


def _optional(case: Case) -> list[Need]:
    with suppress(GraftError):
        declared = projects.read(Place(case.root, case.root), testing=True)
        return [*declared.dev, *chain(*declared.extras.values())]
    return []


def _has_a_source(pyproject: bytes, requirement: Requirement) -> bool:
    sources = value_at(decoded(pyproject), ("tool", "uv", "sources"))
    return isinstance(sources, dict) and _name(requirement) in {*map(canonicalize_name, sources)}


def _is_own(case: Case, module: str) -> bool:
    """Whether it is Python's, or is or ever was the repo's."""
    top = module.partition(".")[0]
    # A script imports what lies beside it.
    folders = {posixpath.dirname(path) for path, _ in case.places}
    scripts = [
        each for each in folders if posixpath.join(each, "__init__.py") not in case.now.files
    ]
    stems = [posixpath.normpath(posixpath.join(each, top)) for each in {*case.now.roots, *scripts}]
    paths = [*(f"{stem}.py" for stem in stems), *(f"{stem}/__init__.py" for stem in stems)]
    is_here = top in case.now.importable or any(path in case.now.files for path in paths)
    return top in sys.stdlib_module_names or is_here or case.last_with(*paths) is not None


def _top_level_imports(case: Case) -> list[str]:
    """Those that are not guarded, in the files that the failure passed through."""
    codes = filter(None, (case.now.code(path) for path, _ in case.places))
    statements = [node for code in codes for node in code.tree.body]
    plain = [a.name for node in statements if isinstance(node, ast.Import) for a in node.names]
    froms = [node for node in statements if isinstance(node, ast.ImportFrom) and not node.level]
    return sorted({*plain, *(node.module for node in froms if node.module)})


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


@cache
def known_packages() -> dict[str, str]:
    """The package that provides each module."""
    return tomllib.loads(resources.files(__package__).joinpath("packages.toml").read_text("utf-8"))
