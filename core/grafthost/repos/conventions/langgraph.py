"""Reads `langgraph.json`."""

import posixpath
from pathlib import Path

from pydantic import Field

from grafthost.common.formats import suggest
from grafthost.errors import GraftError
from grafthost.repos.conventions.base import (
    Convention,
    Foreign,
    example_variables,
    inside,
    read_json,
    requests_for,
)
from grafthost.repos.options import Options
from grafthost.repos.sources import Source

FILE = "langgraph.json"


class Graph(Foreign):
    path: str


class Config(Foreign):
    graphs: dict[str, str | Graph] = Field(min_length=1)
    dependencies: list[str] = Field([], max_length=1000)
    env: str | dict[str, str] = {}


def read(root: Path, source: Source) -> Convention | None:
    if not inside(root, FILE).is_file():
        return None
    config = read_json(Config, root, FILE)
    graphs = {
        name: each if isinstance(each, str) else each.path for name, each in config.graphs.items()
    }
    name = source.entry or ("agent" if "agent" in graphs else next(iter(graphs)))
    if name not in graphs and not {":", "."} & set(name):
        raise GraftError(f"{FILE} has no graph {name!r}; {suggest(name, graphs)}")
    notes = []
    if len(graphs) > 1 and not source.entry:
        notes.append(f"{FILE} has {len(graphs)} graphs, and {name} runs; choose with --entry NAME")
    local = [each for each in config.dependencies if each.startswith((".", "/"))]
    folders = [folder for folder in map(posixpath.normpath, local) if folder != "."]
    if outside := [folder for folder in folders if folder.startswith(("/", ".."))]:
        notes.append(f"{FILE}: {', '.join(outside)} is outside the agent's folder, and is left out")
    named = config.env if isinstance(config.env, dict) else ()
    return Convention(
        format="langgraph",
        entry=graphs.get(name, name),
        options=Options(**requests_for([*named, *example_variables(root)])),
        dependencies=["langgraph", *(each for each in config.dependencies if each not in local)],
        folders=[folder for folder in folders if folder not in outside],
        notes=notes,
    )
