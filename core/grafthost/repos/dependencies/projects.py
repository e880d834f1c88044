"""Finds the files in which a project declares its dependencies, and reads them as one."""

import re
from dataclasses import replace
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name
from pydantic import Field

from grafthost.common.formats import MAX_FILE_BYTES, read_toml, validate
from grafthost.repos.dependencies import requirements_txt
from grafthost.repos.dependencies.needs import (
    DEV_GROUPS,
    Declared,
    Need,
    Place,
    Table,
    Unsatisfiable,
)
from grafthost.repos.dependencies.poetry import Poetry
from grafthost.repos.dependencies.redirects import Workspace
from grafthost.repos.manifest import FILE

_REQUIREMENTS = "requirements.txt"
_DEV_REQUIREMENTS = [
    pattern.format(group)
    for group in DEV_GROUPS
    for pattern in (
        "requirements-{}.txt",
        "requirements_{}.txt",
        "{}-requirements.txt",
        "requirements/{}.txt",
    )
]


class _Project(Table):
    name: str = ""
    version: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    entry_points: dict[str, dict[str, str]] = {}
    dynamic: list[str] = []


class _Files(Table):
    file: str | list[str]


class _Dynamic(Table):
    dependencies: _Files | None = None


class _Setuptools(Table):
    dynamic: _Dynamic = _Dynamic()


class _Tools(Table):
    poetry: Poetry = Poetry()
    setuptools: _Setuptools = _Setuptools()


class _Document(Table):
    project: _Project = _Project()
    dependency_groups: dict[str, Any] = {}
    tool: _Tools = Field(default_factory=_Tools)


def read(place: Place, testing: bool = False) -> Declared:
    """Test dependencies are read only for `testing`, so a fault in them stops no run."""
    file = place.path(FILE)
    shown = str(file.relative_to(place.tree))
    document = validate(_Document, read_toml(file) if file.is_file() else {}, shown)
    declared = _from_pyproject(document, place, testing)
    listed = document.tool.setuptools.dynamic.dependencies
    if listed and "dependencies" in document.project.dynamic:
        files = [listed.file] if isinstance(listed.file, str) else listed.file
    else:
        declared.dynamic = _is_dynamic(document, declared, place)
        unsaid = not declared.needs and place.path(_REQUIREMENTS).is_file()
        files = [_REQUIREMENTS] if unsaid else []
    dev_files = [name for name in _DEV_REQUIREMENTS if testing and place.path(name).is_file()]
    for names, needs in ((files, declared.needs), (dev_files, declared.dev)):
        for found in (requirements_txt.read(place, name) for name in names):
            needs += found.needs
            declared.constraints += found.constraints
            declared.indexes += found.indexes
    return declared


def nearest(place: Place) -> Place:
    """A folder that declares nothing, such as one example of many, belongs to the project above."""
    names = (FILE, _REQUIREMENTS, "setup.py", "setup.cfg")
    found = (each for each in place.and_above() for name in names if each.path(name).is_file())
    return next(found, place)


def _from_pyproject(document: _Document, place: Place, testing: bool) -> Declared:
    project, workspace = document.project, Workspace.around(place)
    declared = document.tool.poetry.read(place, testing)
    # Beside a [project] table, Poetry's own only says where a package comes from.
    origins = {need.name: need.origin for need in declared.needs}

    def parse(texts: list[str]) -> list[Need]:
        needs = [Need.parse(text, place) for text in texts]
        needs = [replace(need, origin=origins.get(need.name) or need.origin) for need in needs]
        return [each for need in needs for each in workspace.redirect(need)]

    declared.name = canonicalize_name(project.name) or declared.name
    declared.version = project.version or declared.version
    declared.python = project.requires_python or declared.python
    declared.entry_points = declared.entry_points | project.entry_points
    declared.needs = parse(project.dependencies) or declared.needs
    for extra, texts in project.optional_dependencies.items():
        declared.extras[canonicalize_name(extra)] = parse(texts)
    if testing:
        declared.dev += parse([*_dev_groups(document), *workspace.tables[0][1].dev_dependencies])
    root, uv = workspace.tables[-1]
    declared.constraints += [Need.parse(text, root) for text in uv.constraint_dependencies]
    declared.overrides += [Need.parse(text, root) for text in uv.override_dependencies]
    declared.indexes += workspace.indexes(declared.needs)
    return declared


def _dev_groups(document: _Document) -> tuple[str, ...]:
    groups = document.dependency_groups
    try:
        return resolve_dependency_groups(groups, *sorted(groups.keys() & DEV_GROUPS))
    except (ExceptionGroup, LookupError, TypeError, ValueError) as error:
        raise Unsatisfiable(f"{FILE}: [dependency-groups] cannot be read: {error}") from None


def _is_dynamic(document: _Document, declared: Declared, place: Place) -> bool:
    if declared.name:
        return "dependencies" in document.project.dynamic and not document.tool.poetry.dependencies
    # Some applications have a setup.py that only asks their user questions.
    return _mentions(place, "setup.py", rb"setuptools|distutils") or _mentions(
        place, "setup.cfg", rb"\[options\]"
    )


def _mentions(place: Place, name: str, pattern: bytes) -> bool:
    if not (file := place.path(name)).is_file():
        return False
    with file.open("rb") as content:
        return bool(re.search(pattern, content.read(MAX_FILE_BYTES)))
