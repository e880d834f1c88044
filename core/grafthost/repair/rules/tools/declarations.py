"""The file in which a repo declares its dependencies, whichever it is."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from grafthost.errors import GraftError
from grafthost.repair.rules.tools import lists
from grafthost.repair.rules.tools.code import Edit, newline_of, spliced
from grafthost.repair.rules.tools.documents import (
    decoded,
    encoded,
    first_that_sets,
    value_at,
    with_string,
)
from grafthost.repair.rules.tools.snapshots import Snapshot
from grafthost.repos.dependencies import poetry
from grafthost.repos.dependencies.requirements_txt import MAX_FILES
from grafthost.repos.manifest import FILE

REQUIREMENTS = "requirements.txt"
_PROJECT, _POETRY = ("project", "dependencies"), ("tool", "poetry", "dependencies")
# A requirement's name and extras, and then its versions.
_VERSIONS = re.compile(r"\s*[\w.-]+(?:\s*\[[^\]]*\])?((?:[\s,(]*[<>=!~]+\s*[\w.*+!-]+\)?)*)")


@dataclass
class Declaration(ABC):
    """Each edit returns the file's new text, or None if it cannot be made safely."""

    path: str
    text: str

    @abstractmethod
    def written(self) -> list[str]:
        """Its requirements, in PEP 508's words."""

    @abstractmethod
    def adding(self, requirement: Requirement) -> str | None: ...

    @abstractmethod
    def pinning(self, index: int, version: str) -> str | None: ...


class Project(Declaration):
    def written(self) -> list[str]:
        listed = value_at(self.text, _PROJECT)
        return list(map(str, listed)) if isinstance(listed, list) else []

    def adding(self, requirement: Requirement) -> str | None:
        text, item = self.text, str(requirement).replace('"', "'")
        return first_that_sets(text, _PROJECT, [*self.written(), item], self._tries(item))

    def pinning(self, index: int, version: str) -> str | None:
        return with_string(self.text, (*_PROJECT, index), _pinned(self.written()[index], version))

    def _tries(self, item: str) -> Iterator[str]:
        for key in re.finditer(r"""dependencies["']?\s*=\s*\[""", self.text):
            if appended := lists.appended(self.text, key.end() - 1, item):
                yield appended
        for end in _ends_of_table(self.text, "project"):
            yield lists.with_line_after(self.text, end, f'dependencies = ["{item}"]')


class Poetry(Declaration):
    def written(self) -> list[str]:
        return [self._in_pep_508(*entry) for entry in value_at(self.text, _POETRY).items()]

    def adding(self, requirement: Requirement) -> str | None:
        name, versions = canonicalize_name(requirement.name), str(requirement.specifier) or "*"
        if requirement.extras or requirement.marker:
            return None
        ends = _ends_of_table(self.text, r"tool\.poetry\.dependencies")
        tries = (lists.with_line_after(self.text, end, f'{name} = "{versions}"') for end in ends)
        return first_that_sets(self.text, (*_POETRY, name), versions, tries)

    def pinning(self, index: int, version: str) -> str | None:
        name, given = list(value_at(self.text, _POETRY).items())[index]
        keys = (*_POETRY, name) if isinstance(given, str) else (*_POETRY, name, "version")
        return with_string(self.text, keys, version)

    @staticmethod
    def _in_pep_508(name: str, given: object) -> str:
        versions = given.get("version") if isinstance(given, dict) else given
        with suppress(GraftError):
            if isinstance(versions, str):
                return "" if name == "python" else name + poetry.specifier(versions)
        return f"{name} @ elsewhere"


class Listed(Declaration):
    """A format in which each requirement stands in the text as PEP 508 writes it."""

    @abstractmethod
    def spans(self) -> list[tuple[int, int]]: ...

    def written(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans()]

    def pinning(self, index: int, version: str) -> str | None:
        pinned = _pinned(self.written()[index], version)
        return spliced(self.text, [Edit(*self.spans()[index], pinned)])


class Requirements(Listed):
    def spans(self) -> list[tuple[int, int]]:
        lines = re.finditer(r"(?m)^[ \t]*(\w.*?)(?=\s+#|\s+--|\s*\\|[ \t\r]*$)", self.text)
        return [line.span(1) for line in lines]

    def adding(self, requirement: Requirement) -> str | None:
        text, newline = self.text, newline_of(self.text)
        is_open = text and not text.endswith(("\r", "\n"))
        return f"{text}{newline}{requirement}" if is_open else f"{text}{requirement}{newline}"


class SetupCfg(Listed):
    KEY = re.compile(r"(?m)^install_requires[ \t]*[=:](.*(?:\n[ \t]+\S.*)*)")

    def spans(self) -> list[tuple[int, int]]:
        line = re.compile(r"(?m)(?:^|(?<=[=:]))[ \t]*(\w.*?)(?=\s+#|[ \t\r]*$)")
        return [found.span(1) for found in line.finditer(self.text, *self._value().span(1))]

    def adding(self, requirement: Requirement) -> str | None:
        value = self._value()
        indents = re.findall(r"\n([ \t]+)", value[1]) or ["    "]
        end = value.start(1) + len(value[1].rstrip())
        return lists.with_line_after(self.text, end, f"{indents[-1]}{requirement}")

    def _value(self) -> re.Match[str]:
        found = self.KEY.search(self.text)
        assert found
        return found


class SetupPy(Listed):
    KEY = re.compile(r"(?m)^[^#\n]*\binstall_requires\s*=\s*\[")

    def spans(self) -> list[tuple[int, int]]:
        items = lists.items(self.text, self._opening()) or ()
        return [(item.start() + 1, item.end() - 1) for item in items]

    def adding(self, requirement: Requirement) -> str | None:
        return lists.appended(self.text, self._opening(), str(requirement))

    def _opening(self) -> int:
        found = self.KEY.search(self.text)
        assert found
        return found.end() - 1


def declared(files: Snapshot) -> dict[str, Requirement]:
    """The repo's direct dependencies, by canonical name."""
    return {name: requirement for name, requirement, _, _ in _entries(files)}


def with_added(files: Snapshot, requirements: Iterable[Requirement]) -> dict[str, bytes]:
    """The changed file, or nothing if it cannot take them all."""
    changes: dict[str, bytes] = {}
    for requirement in requirements:
        main = _declarations(files.changed(changes))[0]
        if (text := main.adding(requirement)) is None:
            return {}
        changes[main.path] = encoded(text, files.read(main.path))
    return changes


def with_pins(files: Snapshot, versions: dict[str, str]) -> dict[str, bytes]:
    """The changed files, or nothing. A package that is not named in them yet is added."""
    changes: dict[str, bytes] = {}
    for name, version in versions.items():
        current = files.changed(changes)
        found = next((entry for entry in _entries(current) if entry[0] == name), None)
        if found is None:
            step = with_added(current, [Requirement(f"{name}=={version}")])
        else:
            _, _, place, index = found
            text = place.pinning(index, version)
            step = {place.path: encoded(text, files.read(place.path))} if text else {}
        if not step:
            return {}
        changes |= step
    return changes


def lock_advice(files: Snapshot) -> str:
    """Only the repo's own tool can update its lock. Until then, the stale one is made to fit."""
    tools = [tool for tool in ("uv", "poetry") if f"{tool}.lock" in files.files]
    return f" (then run `{tools[0]} lock`)" if tools else ""


def _entries(files: Snapshot) -> Iterator[tuple[str, Requirement, Declaration, int]]:
    for place in _declarations(files):
        for index, text in enumerate(place.written()):
            with suppress(InvalidRequirement):
                requirement = Requirement(text)
                yield canonicalize_name(requirement.name), requirement, place, index


def _declarations(files: Snapshot) -> list[Declaration]:
    """In the order in which environments look. New requirements go to the first."""
    text, cfg, setup = (decoded(files.read(path)) for path in (FILE, "setup.cfg", "setup.py"))
    project, by_poetry = value_at(text, ["project"]), value_at(text, _POETRY)
    is_project, is_poetry = isinstance(project, dict), isinstance(by_poetry, dict)
    is_dynamic = "dependencies" in str(value_at(text, ("project", "dynamic")))
    named = value_at(text, ("tool", "setuptools", "dynamic", "dependencies", "file"))
    if is_dynamic and named and isinstance(named, str | list):
        return _with_includes(files, [named] if isinstance(named, str) else list(map(str, named)))
    if value_at(text, _PROJECT):
        return [Project(FILE, text)]
    if is_poetry and (by_poetry.keys() - {"python"} or REQUIREMENTS not in files.files):
        return [Poetry(FILE, text)]
    if REQUIREMENTS not in files.files:
        if is_project and not is_dynamic:
            return [Project(FILE, text)]
        if SetupPy.KEY.search(setup):
            return [SetupPy("setup.py", setup)]
        if SetupCfg.KEY.search(cfg):
            return [SetupCfg("setup.cfg", cfg)]
    return _with_includes(files, [REQUIREMENTS])


def _with_includes(files: Snapshot, paths: list[str]) -> list[Declaration]:
    found: dict[str, Declaration] = {}
    for name in paths:
        path = posixpath.normpath(name)
        if path not in found and len(found) < MAX_FILES and (path in files.files or not found):
            found[path] = Requirements(path, text := decoded(files.read(path)))
            included = re.findall(r"(?m)^\s*(?:-r|--requirement)[=\s]*(\S+)", text)
            paths += [posixpath.join(posixpath.dirname(path), each) for each in included]
    inside = [each for each in found.values() if not each.path.startswith(("/", "../"))]
    return inside or [Requirements(REQUIREMENTS, decoded(files.read(REQUIREMENTS)))]


def _pinned(requirement: str, version: str) -> str:
    found = _VERSIONS.match(requirement)
    assert found
    return spliced(requirement, [Edit(*found.span(1), f"=={version}")])


def _ends_of_table(text: str, name: str) -> Iterator[int]:
    """Where a key could be added: after the table's last line, or else right under its header."""
    for header in re.finditer(rf"(?m)^[ \t]*\[\s*{name}\s*\]", text):
        body = re.split(r"(?m)^[ \t]*\[", text[header.end() :])[0]
        lines = list(re.finditer(r"(?m)^[ \t]*[^#\s]", body))
        yield from (header.end() + line.start() for line in lines[-1:])
        yield header.end()
