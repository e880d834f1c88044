"""Where a repo's modules and definitions went."""

import ast
import copy
import re
from collections.abc import Iterable
from functools import cached_property

from grafthost.repair.rules.case import Case
from grafthost.repair.rules.tools.code import Code, Function
from grafthost.repair.rules.tools.imports import redirected, rewritten
from grafthost.repair.rules.tools.snapshots import Snapshot

_WORD = r"[A-Z]?[a-z\d]+|[A-Z\d]+(?![a-z])"
FORWARDER = '''"""The old name of `{new}`."""

import sys

import {new}

sys.modules[__name__] = {new}
'''


class Moves:
    """Since the last commit that had one of the `missing` files, and since the last good one."""

    def __init__(self, case: Case, missing: Iterable[str]) -> None:
        self._now = case.now
        self.files: dict[str, str] = {}
        for commit in dict.fromkeys(filter(None, [case.base, case.last_with(*missing)])):
            self.files |= _moved_files(case, commit)

    @cached_property
    def modules(self) -> dict[str, str]:
        """New names by old, with each package whose modules all went to the same place."""
        names = {self._now.name_of(old): self._now.name_of(new) for old, new in self.files.items()}
        found = {old: {new} for old, new in names.items() if old and new}
        for old, new in names.items():
            while "." in old and "." in new:
                old, new = old.rpartition(".")[0], new.rpartition(".")[0]
                if old not in names:
                    found.setdefault(old, set()).add(new)
        gone = found.keys() - self._now.importable
        return {old: min(news) for old, news in found.items() if old in gone and len(news) == 1}

    def new_name(self, name: str) -> str | None:
        """For a module, or something at the top of one."""
        module, _, last = name.rpartition(".")
        if name in self.modules:
            return None if self._now.offers(module, last) else self.modules[name]
        return f"{self.modules[module]}.{last}" if module in self.modules else None

    def imports(self) -> dict[str, bytes]:
        """New contents for the files whose imports were left behind."""
        changes = redirected(self._now, self.modules, self.new_name)
        for old, new in self.files.items():
            code = self._now.changed(changes).code(new)
            if code and (meant := self._meant_from(old, new, code)):
                changes[new] = rewritten(self._now, new, code, meant.get)
        return changes

    def forwarders(self, modules: Iterable[str]) -> dict[str, bytes]:
        """Files that keep these modules, and those inside them, importable by their old names."""
        within = tuple(f"{module}." for module in modules)
        names = {path: self._now.name_of(path) for path in self.files}
        return {
            path: FORWARDER.format(new=self.modules[old]).encode()
            for path, old in names.items()
            if old in self.modules and f"{old}.".startswith(within)
            # A forwarded package would load its modules a second time, under their old names.
            if not any(other.startswith(f"{old}.") for other in names.values())
        }

    def _meant_from(self, old: str, new: str, code: Code) -> dict[str, str]:
        """What the relative imports of a file that moved meant where it was."""
        now, meant = self._now, {}
        for statement in code.every(ast.ImportFrom):
            reads, read = now.source_of(statement, new), now.source_of(statement, old)
            for alias in statement.names if reads != read else ():
                target = self.new_name(f"{read}.{alias.name}") or f"{read}.{alias.name}"
                module, _, name = target.rpartition(".")
                if not now.offers(reads, alias.name) and now.offers(module, name):
                    meant[f"{reads}.{alias.name}"] = target
        return meant


def _moved_files(case: Case, commit: str) -> dict[str, str]:
    before, now = case.history.at(commit), case.now
    renames = case.history.renames(commit, case.failure.origin.commit)
    added = dict(now.modules(now.files.keys() - before.files.keys()))
    moved, taken = {}, set(renames.values())
    for path in sorted(before.files.keys() - now.files.keys()):
        if (code := before.code(path)) is None or not (names := _interface(code)):
            continue  # git pairs empty files at random
        # A file that was rewritten as it moved looks new to git, but it offers the same names.
        heirs = {
            new
            for new, its in added.items()
            if new == renames.get(path)
            or (new not in taken and (names <= its.globals or _hooks(code) & _hooks(its)))
        }
        # Of two, the one that git chose may be an old copy that was kept beside the new.
        if len(heirs) == 1:
            moved[path] = heirs.pop()
    return moved


def _interface(code: Code) -> set[str]:
    return {name for name in code.definitions or code.globals if not name.startswith("_")}


def _hooks(code: Code) -> set[str]:
    functions: list[Function] = code.every(ast.FunctionDef, ast.AsyncFunctionDef)
    return {function.name for function in functions if function.name.startswith("graft_")}


def definition_now(case: Case, module: str, name: str) -> str | None:
    """The full name of the one new definition that is, but for its name, what this one was."""
    for before in case.versions(*case.now.paths_for(module)):
        code = before.code(before.path_of(module))
        if code is None or name not in code.definitions:
            continue
        was = code.definitions[name]
        heirs = [
            f"{case.now.name_of(path)}.{new}"
            for path, its in case.now.modules(case.now.differing_from(before))
            if case.now.name_of(path)
            for new, node in its.definitions.items()
            if not before.offers(case.now.name_of(path), new)
            if _nameless(node, new) == _nameless(was, name)
            if _is_distinctive(node)
            or _is_respelt(name, new)
            or _is_in_its_place(case, before, name, new)
        ]
        return heirs[0] if len(heirs) == 1 else None
    return None


def _is_distinctive(definition: ast.stmt) -> bool:
    """Two constants, or two functions or classes that do nothing, can be equal by chance."""
    body = getattr(definition, "body", ())
    doing = (node for each in body if not isinstance(each, ast.Raise) for node in ast.walk(each))
    return any(isinstance(node, ast.Name) for node in doing)


def _is_respelt(old: str, new: str) -> bool:
    """The same words in another case or order, or with more of them."""
    before, after = ({*map(str.lower, re.findall(_WORD, name))} for name in (old, new))
    return bool(before) and before <= after


def _is_in_its_place(case: Case, before: Snapshot, old: str, new: str) -> bool:
    """Whether the author changed a use from one name to the other, besides the definition."""
    name, changed = re.compile(rf"\b{old}\b".encode()), 0
    for path in case.now.differing_from(before):
        lines = set(case.now.read(path).splitlines()) if path.endswith(".py") else ()
        uses = filter(name.search, before.read(path).splitlines() if lines else ())
        changed += sum(name.sub(new.encode(), line) in lines for line in uses)
    return changed > 1


def _nameless(definition: ast.stmt, name: str) -> list[object]:
    """All that a definition is, but for its own name and its docstring."""
    if isinstance(definition, Function | ast.ClassDef) and ast.get_docstring(definition):
        definition = copy.copy(definition)
        definition.body = definition.body[1:]
    return [
        (type(node), field, _outline(value, name if field in ("name", "id") else None))
        for node in ast.walk(definition)
        for field, value in ast.iter_fields(node)
    ]


def _outline(value: object, own_name: str | None) -> object:
    if isinstance(value, list):
        return [_outline(each, own_name) for each in value]
    return type(value) if isinstance(value, ast.AST) else "" if value == own_name else repr(value)
