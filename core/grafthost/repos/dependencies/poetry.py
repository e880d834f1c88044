"""Poetry's table, and its own way of writing versions."""

import re
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from grafthost.repos.dependencies.needs import (
    DEV_GROUPS,
    Declared,
    Need,
    Place,
    Table,
    Unsatisfiable,
)
from grafthost.repos.dependencies.redirects import Redirect

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]=?=?)?\s*([^\s,<>=!^~]+)[\s,]*")


class _Dependency(Redirect):
    version: str = "*"
    extras: list[str] = []
    optional: bool = False
    markers: str = ""
    python: str = "*"
    platform: str = ""
    source: str = ""


_Dependencies = dict[str, str | _Dependency | list[_Dependency]]


class _Group(Table):
    dependencies: _Dependencies = {}


class _Source(Table):
    name: str
    url: str = ""
    priority: str = "primary"


class Poetry(Table):
    name: str = ""
    version: str = "0"
    dependencies: _Dependencies = {}
    dev_dependencies: _Dependencies = {}
    group: dict[str, _Group] = {}
    extras: dict[str, list[str]] = {}
    source: list[_Source] = []
    plugins: dict[str, dict[str, str]] = {}

    def read(self, place: Place, testing: bool) -> Declared:
        python = self.dependencies.get("python", "*")
        declared = Declared(canonicalize_name(self.name), self.version, entry_points=self.plugins)
        declared.python = specifier(python) if isinstance(python, str) else ""
        main = _entries(self.dependencies)
        declared.needs = [_need(name, each, place) for name, each in main if not each.optional]
        for extra, members in self.extras.items():
            names = set(map(canonicalize_name, members))
            chosen = [_need(name, each, place) for name, each in main if name in names]
            declared.extras[canonicalize_name(extra)] = chosen
        groups = [self.group[name].dependencies for name in DEV_GROUPS if name in self.group]
        for group in (self.dev_dependencies, *groups) if testing else ():
            declared.dev += [_need(name, each, place) for name, each in _entries(group)]
        named = {each.source for _, each in main}
        used = [each for each in self.source if each.priority != "explicit" or each.name in named]
        declared.indexes = [each.url for each in used if each.url]
        return declared


def specifier(constraint: str) -> str:
    """In PEP 440's words. That has no "or", so alternatives become the range that spans them."""
    try:
        choices = [_clauses(each.strip()) for each in re.split(r"\|\|?", constraint)]
        return str(SpecifierSet(",".join(choices[0] if len(choices) == 1 else _span(choices))))
    except (InvalidVersion, InvalidSpecifier):
        raise Unsatisfiable(f"{constraint!r} is not a version that Poetry would take") from None


def _clauses(text: str) -> list[str]:
    if _CLAUSE.sub("", text):
        raise InvalidSpecifier(text)
    clauses = []
    for operator, version in _CLAUSE.findall(text):
        if operator in ("^", "~"):
            clauses += [f">={version}", f"<{_ceiling(operator, Version(version).release)}"]
        elif version != "*":
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return clauses


def _ceiling(operator: str, release: tuple[int, ...]) -> str:
    """`^` holds the first number that is not zero, and `~` the second."""
    last = len(release) - 1
    first_not_zero = next((index for index, number in enumerate(release) if number), last)
    held = first_not_zero if operator == "^" else min(1, last)
    return ".".join(map(str, (*release[:held], release[held] + 1)))


def _span(choices: list[list[str]]) -> list[str]:
    def bounds(*operators: str) -> list[Version]:
        """One from each choice, or none if any choice is open at that end."""
        found = [[each for each in clauses if each.startswith(operators)] for clauses in choices]
        ends = [each[0].strip("<>=~.*") for each in found] if all(found) else []
        return list(map(Version, ends))

    floors, ceilings = bounds(">", "==", "~="), bounds("<")
    span = [f">={min(floors)}"] if floors else []
    if ceilings:
        reached = any(f"<={max(ceilings)}" in clauses for clauses in choices)
        span.append(f"{'<=' if reached else '<'}{max(ceilings)}")
    return span


def _entries(dependencies: _Dependencies) -> list[tuple[str, _Dependency]]:
    return [
        (canonicalize_name(name), _Dependency(version=each) if isinstance(each, str) else each)
        for name, value in dependencies.items()
        for each in (value if isinstance(value, list) else [value])
        if name != "python"
    ]


def _need(name: str, given: _Dependency, place: Place) -> Need:
    markers = [f"({given.markers})"] if given.markers else []
    for each in SpecifierSet(specifier(given.python)):
        # To Poetry, python = "3.11" is any 3.11.
        variable = (
            "python_version" if re.fullmatch(r"\d+\.\d+", each.version) else "python_full_version"
        )
        markers.append(f'{variable} {each.operator} "{each.version}"')
    if given.platform:
        markers.append(f'sys_platform == "{given.platform}"')
    text = f"{name}[{','.join(given.extras)}]{specifier(given.version)}"
    need = Need.parse(f"{text}; {' and '.join(markers)}" if markers else text, place)
    return replace(need, origin=given.origin(place))
