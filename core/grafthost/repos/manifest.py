"""What a repo says about itself. Reading it runs none of the repo's code."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from grafthost.errors import GraftError
from grafthost.formats import read_toml, suggest, validate
from grafthost.repos.options import Options
from grafthost.repos.sources import Source

FILE = "pyproject.toml"
AGENTS, SKILLS = "grafthost.agents", "grafthost.skills"
_DEV_GROUPS = ("dev", "test", "tests")
_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]{0,120}[A-Za-z0-9])?$"


def _specifier(value: str) -> str:
    return str(SpecifierSet(value))


class Project(BaseModel):
    """The parts of the `[project]` table that matter here."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=_NAME)
    version: str = Field("0", pattern=r"^[\w.+!-]+$")
    requires_python: Annotated[str, AfterValidator(_specifier)] = Field("", alias="requires-python")
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = Field({}, alias="optional-dependencies")
    entry_points: dict[str, dict[str, str]] = Field({}, alias="entry-points")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    project: Project
    options: Options = Options()
    dev_dependencies: list[str] = []
    # What the agent's format needs, though the repo does not say so.
    implied_dependencies: list[str] = []
    pytest_settings: dict[str, Any] = {}


def read(root: Path, source: Source, is_skill: bool) -> Manifest:
    file = inside(root, FILE)
    if not (is_skill or source.entry or file.is_file() or (root / "instructions.md").is_file()):
        raise GraftError(f"there is neither a {FILE} nor an instructions.md")
    document = read_toml(file) if file.is_file() else {}
    project = validate(Project, {"name": source.short_name} | _table(document, "project"), FILE)
    _check_entry_points(project)
    tools = _table(document, "tool")
    return Manifest(
        project=project,
        options=validate(Options, _table(tools, "graft"), f"{FILE}, [tool.graft]"),
        pytest_settings=_table(tools, "pytest"),
        dev_dependencies=_dev_dependencies(project, _table(document, "dependency-groups")),
    )


def inside(root: Path, name: str) -> Path:
    """A path for the host to read, which no link in the repo has led out of it."""
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise GraftError(f"{name} is a link that leaves the repo")
    return path


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise GraftError(f"{FILE}: {key} must be a table")
    return table


def _check_entry_points(project: Project) -> None:
    for group, members in project.entry_points.items():
        if group in (AGENTS, SKILLS):
            for name, value in members.items():
                if not re.fullmatch(r"[\w.]+(:[\w.]+)?", value.replace(" ", "")):
                    shape = '"module" or "module:object"'
                    raise GraftError(
                        f"{FILE}: the entry point {name} = {value!r} must read {shape}"
                    )
        elif group.startswith("graft") and group != "grafthost.plugins":
            advice = suggest(group, (AGENTS, SKILLS))
            raise GraftError(f"{FILE}: unknown entry point group {group!r}; {advice}")


def _dev_dependencies(project: Project, groups: dict[str, Any]) -> list[str]:
    extras = [each for name in _DEV_GROUPS for each in project.optional_dependencies.get(name, [])]
    try:
        return [*extras, *resolve_dependency_groups(groups, *(groups.keys() & _DEV_GROUPS))]
    except (ExceptionGroup, LookupError, TypeError, ValueError) as error:
        raise GraftError(f"{FILE}: [dependency-groups] cannot be read: {error}") from None
