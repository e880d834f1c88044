"""`uv.lock` and `poetry.lock`, as versions and hashes. No URL in a lock is handed to uv."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from grafthost.common.formats import read_toml, validate
from grafthost.errors import GraftError
from grafthost.repos.dependencies.needs import Need, Place, Table, Unsatisfiable, checked_hashes
from grafthost.repos.dependencies.redirects import Redirect
from grafthost.repos.sources import Source


@dataclass
class Lock:
    name: str = ""
    python: str = ""
    pins: list[Need] = field(default_factory=list)
    commits: dict[str, tuple[Source, str]] = field(default_factory=dict)  # by package
    hashes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by an archive's URL
    indexes: set[str] = field(default_factory=set)

    def versions(self, markers: Mapping[str, str]) -> dict[str, Need]:
        """Each package's pin. Where several apply, the highest, which a lock lists last."""
        return {pin.name: pin for pin in self.pins if pin.applies(markers)}

    def pinned(self, need: Need) -> Need:
        """The need at its locked commit or hash, if it still names what was locked."""
        source, commit = self.commits.get(need.name, (None, None))
        if source and isinstance(need.origin, Source) and _same(source, need.origin):
            return replace(need, origin=need.origin.model_copy(update={"ref": commit}))
        if isinstance(need.origin, str):
            return replace(need, hashes=need.hashes or self.hashes.get(need.origin, ()))
        return need

    def located(self, need: Need) -> Need:
        """A wheel names its siblings in a git repo as if the index had them."""
        if need.origin is None and need.name in self.commits:
            return replace(need, origin=self.commits[need.name][0])
        return need

    def staleness(self, needs: list[Need], markers: Mapping[str, str]) -> str:
        """What the project asks for and the lock does not give, if anything."""
        versions, faults = self.versions(markers), []
        for need in needs if self.name else ():
            version = versions[need.name].specifier[2:] if need.name in versions else None
            if version is None:
                faults.append(f"it lacks {need.name}")
            elif not SpecifierSet(need.specifier).contains(version, prereleases=True):
                faults.append(f"it has {need.name} {version}, but the project asks for {need}")
        command = f"{Path(self.name).stem} lock"
        advice = f"run `{command}` and commit the result"
        return f"{self.name} is out of date: {'; '.join(faults)}; {advice}" if faults else ""


class _File(Table):
    hash: str = ""


class _Link(Table):
    name: str


class _UvPackage(Table):
    name: str
    version: str = "0"
    source: dict[str, str]
    resolution_markers: list[str] = []
    dependencies: list[_Link] = []
    optional_dependencies: dict[str, list[_Link]] = {}
    dev_dependencies: dict[str, list[_Link]] = {}
    sdist: _File = _File()
    wheels: list[_File] = []

    def path(self, place: Place) -> Path | None:
        kinds = self.source.keys() & {"editable", "virtual", "directory", "path"}
        return place.path(self.source[kinds.pop()]) if kinds else None


class _UvLock(Table):
    requires_python: str = ""
    package: list[_UvPackage] = []


class _PoetryPackage(Table):
    name: str
    version: str
    markers: str | dict[str, str] = ""
    source: dict[str, str] = {}
    files: list[_File] = []


class _PoetryLock(Table):
    package: list[_PoetryPackage] = []


def find(place: Place) -> Lock:
    """The project's own lock, or the nearest `uv.lock` above it that lists it."""
    for each in place.and_above():
        for name, reader in (("uv.lock", _read_uv), ("poetry.lock", _read_poetry)):
            if (file := each.path(name)).is_file():
                shown = str((each.folder / name).relative_to(place.tree))
                try:
                    if lock := reader(file, each, place.folder):
                        return replace(lock, name=shown)
                except GraftError as error:
                    raise Unsatisfiable(f"{shown}: {error}") from None
    return Lock()


def _read_uv(file: Path, place: Place, project: Path) -> Lock | None:
    document = validate(_UvLock, read_toml(file), "it cannot be read")
    # Another member's packages are none of this one's business, and must not change its key.
    reached = [each for each in document.package if _is_at(each, place, project)]
    if not reached:
        return None
    by_name: dict[str, list[_UvPackage]] = {}
    for package in document.package:
        by_name.setdefault(package.name, []).append(package)
    lock = Lock(python=document.requires_python)
    for package in reached:
        groups = (*package.optional_dependencies.values(), *package.dev_dependencies.values())
        for link in (*package.dependencies, *(link for group in groups for link in group)):
            reached += by_name.pop(link.name, [])
        _add_uv(lock, package, place)
    return lock


def _is_at(package: _UvPackage, place: Place, project: Path) -> bool:
    try:
        return package.path(place) == project
    except Unsatisfiable:
        return False  # refused later, if this project needs it


def _add_uv(lock: Lock, package: _UvPackage, place: Place) -> None:
    source, files = package.source, [package.sdist, *package.wheels]
    if "git" in source:
        url = urlsplit(source["git"])
        fields = dict(parse_qsl(url.query), git=url._replace(query="", fragment="").geturl())
        origin = Redirect.model_validate(fields).origin(place)
        assert isinstance(origin, Source)
        lock.commits[package.name] = origin, url.fragment
    elif "url" in source:
        lock.hashes[source["url"]] = _hashes(files)
    elif package.path(place) is None:
        lock.indexes.add(source.get("registry", ""))
        marker = " or ".join(f"({each})" for each in package.resolution_markers)
        lock.pins.append(_pin(package.name, package.version, marker, files))


def _read_poetry(file: Path, place: Place, project: Path) -> Lock | None:
    if place.folder != project:
        return None
    lock = Lock()
    for package in validate(_PoetryLock, read_toml(file), "it cannot be read").package:
        source = package.source
        kind, url, ref = source.get("type"), source.get("url", ""), source.get("reference")
        if kind == "git":
            origin = Source.of(url, None if ref == "HEAD" else ref, source.get("subdirectory"))
            commit = source.get("resolved_reference", "")
            lock.commits[canonicalize_name(package.name)] = origin, commit
        elif kind == "url":
            lock.hashes[url] = _hashes(package.files)
        elif kind in ("directory", "file"):
            place.path(url)
        else:
            markers = package.markers
            marker = markers if isinstance(markers, str) else markers.get("main", "")
            # A pin only matters if the package is wanted, so the extra that wants it does not.
            marker = "" if "extra" in marker else marker
            lock.indexes |= {url} - {""}
            lock.pins.append(_pin(package.name, package.version, marker, package.files))
    return lock


def _pin(name: str, version: str, marker: str, files: list[_File]) -> Need:
    pin = Need.parse(f"{name}=={version}; {marker}" if marker else f"{name}=={version}")
    return replace(pin, hashes=_hashes(files))


def _hashes(files: list[_File]) -> tuple[str, ...]:
    return checked_hashes([file.hash for file in files if file.hash])


def _same(one: Source, other: Source) -> bool:
    first, second = ((each.url.removesuffix(".git"), each.ref, each.path) for each in (one, other))
    return first == second
