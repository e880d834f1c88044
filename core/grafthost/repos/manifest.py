"""What a repo says about itself. Reading it runs none of the repo's code."""

import os
import posixpath
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from grafthost.common.formats import read_toml, suggest, validate
from grafthost.errors import GraftError
from grafthost.graphs import graph
from grafthost.graphs.graph import Workflow
from grafthost.repos import conventions
from grafthost.repos.conventions import Convention, examples
from grafthost.repos.conventions.base import inside as inside
from grafthost.repos.options import Options
from grafthost.repos.sources import Source

FILE = "pyproject.toml"
AGENTS, SKILLS = "grafthost.agents", "grafthost.skills"
_MANIFESTS = (FILE, "instructions.md", graph.FILE, "setup.py", "setup.cfg")
_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]{0,120}[A-Za-z0-9])?$"


class Project(BaseModel):
    """The parts of the `[project]` table that matter here."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=_NAME)
    version: str = Field("0", pattern=r"^[\w.+!-]+$")
    description: str = ""
    entry_points: dict[str, dict[str, str]] = Field({}, alias="entry-points")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    project: Project
    options: Options = Options()
    # What the agent's format needs, though the repo does not say so.
    implied_dependencies: list[str] = []
    pytest_settings: dict[str, Any] = {}
    # What runs in place of the entry points: `module:object` or `path/file.py:object`.
    entry: str | None = None
    convention: Convention | None = None
    has_skill_folders: bool = False
    workflow: Workflow | None = None  # which the host runs, in place of any code


def read(root: Path, source: Source, is_skill: bool) -> Manifest:
    file = inside(root, FILE)
    document = read_toml(file) if file.is_file() else {}
    tools = _table(document, "tool")
    declared = {"name": source.short_name} | _poetry(tools) | _table(document, "project")
    project = validate(Project, declared, FILE)
    _check_entry_points(project)
    options = validate(Options, _table(tools, "graft"), f"{FILE}, [tool.graft]")
    is_foreign = not is_skill and (
        source.entry or not project.entry_points.keys() & {AGENTS, SKILLS}
    )
    convention = conventions.find(root, source) if is_foreign else None
    named = convention.entry if convention else source.entry
    entry = _checked_entry(named) if named else None
    has_skill_folders = any("skill.md" in map(str.lower, files) for _, _, files in os.walk(root))
    has_manifest = any((root / name).is_file() for name in _MANIFESTS)
    if not (is_skill or entry or has_manifest or has_skill_folders):
        raise GraftError(
            f"there is neither a {FILE} nor an instructions.md, nor another host's manifest; "
            "name the agent with --entry module:object"
        )
    options = options.over(convention.options) if convention else options
    has_code = entry or AGENTS in project.entry_points or (root / "instructions.md").exists()
    workflow = None
    if not (is_skill or has_code) and (steps := inside(root, graph.FILE)).is_file():
        workflow = Workflow.read(steps)
        options = options.over(Options(agents=workflow.named("agent")))
    return Manifest(
        workflow=workflow,
        project=project,
        options=options,
        pytest_settings=_table(tools, "pytest"),
        implied_dependencies=[
            *(convention.dependencies if convention else ()),
            *(examples.frameworks_of(root, entry) if entry else ()),
            *(["pyyaml"] if has_skill_folders else ()),
            *(["mcp"] if any(server.command for server in options.mcp.values()) else ()),
        ],
        entry=entry,
        convention=convention,
        has_skill_folders=has_skill_folders,
    )


def _poetry(tools: dict[str, Any]) -> dict[str, Any]:
    """What `[tool.poetry]` says in place of `[project]`."""
    poetry = _table(tools, "poetry")
    keys = {key: key for key in ("name", "version", "description")} | {"plugins": "entry-points"}
    found = {ours: poetry[theirs] for theirs, ours in keys.items() if theirs in poetry}
    if isinstance(found.get("name"), str):  # Poetry allows spaces
        found["name"] = "-".join(found["name"].split())
    return found


def _checked_entry(entry: str) -> str:
    place, colon, name = entry.strip().replace("\\", "/").partition(":")
    if place.endswith(".py"):
        place = posixpath.normpath(place)
        fits = place.isprintable() and not place.startswith(("/", "../"))
    else:
        fits = bool(re.fullmatch(r"\w+(\.\w+)*", place))
    if not fits or (colon and not re.fullmatch(r"\w+(\.\w+)*", name)):
        shape = '"module:object", or "path/file.py:object" inside the repo'
        raise GraftError(f"the entry {entry!r} must read {shape}")
    return place + colon + name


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
