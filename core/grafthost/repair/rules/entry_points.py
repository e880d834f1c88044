"""An entry point was left naming a module or an object that has been renamed or moved."""

import ast
import json
import posixpath
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass

from grafthost.repair.rules.case import Case, Remedy
from grafthost.repair.rules.tools.code import dotted
from grafthost.repair.rules.tools.documents import (
    Keys,
    Parser,
    decoded,
    encoded,
    value_at,
    with_string,
)
from grafthost.repair.rules.tools.moves import Moves, definition_now
from grafthost.repos import manifest
from grafthost.repos.conventions import langgraph

_TABLES: list[tuple[str, Parser, Keys]] = [
    *(
        (manifest.FILE, tomllib.loads, (*table, group))
        for table in (("project", "entry-points"), ("tool", "poetry", "plugins"))
        for group in (manifest.AGENTS, manifest.SKILLS)
    ),
    (langgraph.FILE, json.loads, ("graphs",)),
]


@dataclass(frozen=True)
class Entry:
    file: str
    parse: Parser
    keys: Keys
    place: str  # a module, or the path of one
    target: str  # empty for the module itself

    @property
    def is_a_path(self) -> bool:
        return self.place.endswith(".py")


def renamed_entry_point(case: Case) -> Iterator[Remedy]:
    if case.failure.kind != "entry_point":
        return
    entries = list(_entries(case))
    moves = Moves(case, [path for entry in entries for path in _paths(case, entry)])
    files, summaries = dict[str, bytes](), []
    for entry in entries:
        old = f"{entry.place}:{entry.target}".rstrip(":")
        new = _current_name(case, moves, entry)
        content = files.get(entry.file) or case.read(entry.file)
        if new != old and (text := with_string(decoded(content), entry.keys, new, entry.parse)):
            files[entry.file] = encoded(text, content)
            summaries.append(f"Point the entry point at {new}, as {old} was renamed")
    if not files:
        return
    summary, files = "; ".join(summaries), moves.imports() | files
    yield Remedy(summary, files)
    # A patch's own changes to tests are never evidence, so tests that use the old name need it.
    if forwarders := moves.forwarders(moves.modules):
        yield Remedy(f"{summary}, and keep the old name importable", files | forwarders)


def _entries(case: Case) -> Iterator[Entry]:
    for file, parse, keys in _TABLES:
        table = value_at(decoded(case.read(file)), keys, parse)
        for name, value in table.items() if isinstance(table, dict) else ():
            where = (*keys, name, "path") if isinstance(value, dict) else (*keys, name)
            if isinstance(value := value.get("path") if isinstance(value, dict) else value, str):
                place, _, target = value.partition(":")
                yield Entry(file, parse, where, place.strip(), target.strip())


def _paths(case: Case, entry: Entry) -> list[str]:
    return [posixpath.normpath(entry.place)] if entry.is_a_path else case.now.paths_for(entry.place)


def _current_name(case: Case, moves: Moves, entry: Entry) -> str:
    now, paths = case.now, _paths(case, entry)
    found = [path for path in paths if path in now.files]
    found += [moves.files[path] for path in paths if path in moves.files]
    path, (name, dot, rest) = next(iter(found), None), entry.target.partition(".")
    if name and path and (code := now.code(path)) and name not in code.globals:
        if heir := definition_now(case, now.name_of(path), name):
            module, _, name = heir.rpartition(".")
            path = now.path_of(module)
        else:
            name = _only_new_one_of_its_kind(case, paths, path, name) or name
    place = entry.place
    if path and path not in paths:
        place = "./" * place.startswith("./") + path if entry.is_a_path else now.name_of(path)
    return f"{place or entry.place}:{name}{dot}{rest}".rstrip(":")


def _only_new_one_of_its_kind(case: Case, paths: list[str], path: str, name: str) -> str | None:
    """An agent is often changed as it is renamed, but it is still made in the same way."""
    code = case.now.code(path)
    versions = (before.code(each) for before in case.versions(*paths) for each in paths)
    old = next((each for each in versions if each and name in each.definitions), None)
    if not (code and old and (kind := _kind(old.definitions[name]))):
        return None
    new = {each: node for each, node in code.definitions.items() if each not in old.globals}
    alike = [each for each, node in new.items() if _kind(node) == kind]
    return alike[0] if len(alike) == 1 else None


def _kind(definition: ast.stmt) -> object:
    match definition:
        case ast.ClassDef(body=body):
            return {
                name for each in body if (name := getattr(each, "name", "")).startswith("graft_")
            }
        case ast.Assign(value=ast.Call(func=maker)) | ast.AnnAssign(value=ast.Call(func=maker)):
            return maker.attr if isinstance(maker, ast.Attribute) else dotted(maker)
    return None
