"""One dependency, and one project's dependencies, whichever file they were written in."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict

from grafthost.common.addresses import Address
from grafthost.errors import GraftError
from grafthost.repos.sources import Source

DEV_GROUPS = ("dev", "test", "tests")
ARCHIVE = re.compile(r"\.(whl|zip|tar|t?[gbxl]z2?|zst|lzma)$", re.IGNORECASE)
# A folder or archive in the repo, a git repo, the URL of an archive, or None for the index.
Origin = Path | Source | str | None
_UNNAMED = re.compile(r"[./~]|[\w+]+://|file:|git\+|[\w.-]+[/\\]")
_EDITABLE_ROOT = re.compile(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})")


class Unsatisfiable(GraftError):
    """The requirements are at fault, and not the package index."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log  # what a build printed


class Table(BaseModel):
    """Some keys of another tool's TOML table."""

    model_config = ConfigDict(alias_generator=lambda name: name.rstrip("_").replace("_", "-"))


@dataclass(frozen=True)
class Place:
    """The folder from which a file's relative paths start, and the repo that they must stay in."""

    tree: Path
    folder: Path

    def path(self, name: str) -> Path:
        if "\0" in name:
            raise Unsatisfiable(f"the path {name!r} is not valid")
        path = Path(os.path.realpath(self.folder / name.replace("\\", "/")))
        if not path.is_relative_to(self.tree):
            raise Unsatisfiable(f"the path {name!r} leads out of the repo")
        return path

    def at(self, folder: Path) -> Self:
        return replace(self, folder=folder)

    def and_above(self) -> list[Self]:
        folders = (self.folder, *self.folder.parents)
        return [self.at(folder) for folder in folders if folder.is_relative_to(self.tree)]

    def origin(self, location: str) -> Origin:
        if location.startswith("git+"):
            return Source.from_requirement(location)
        if re.match(r"https?://", location):
            Address.of(re.split(r"[?#]", location)[0])  # refuses a credential, or a malformed host
            return location
        location = _EDITABLE_ROOT.sub(".", location).partition("#")[0]
        if location.startswith("file:"):
            return self.path(unquote(re.sub(r"^file:(//)?", "", location)))
        if "://" in location:
            raise Unsatisfiable(f"cannot fetch over {location.partition(':')[0]}; use git or https")
        return self.path(location)


@dataclass(frozen=True)
class Need:
    name: str  # empty where only a path or URL was given
    extras: frozenset[str] = frozenset()
    specifier: str = ""
    marker: Marker | None = None
    origin: Origin = None
    hashes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, place: Place | None = None) -> "Need":
        """Read PEP 508, or a bare path or URL. Without a place, a path is refused."""
        text = text.strip()
        if _UNNAMED.match(text) or (ARCHIVE.search(text) and not re.search(r"[@=<>]", text)):
            return cls._unnamed(text, place)
        return cls._named(text, place)

    @classmethod
    def _named(cls, text: str, place: Place | None) -> "Need":
        try:
            found = Requirement(text)
        except InvalidRequirement as error:
            reason = str(error).splitlines()[0]
            raise Unsatisfiable(f"the dependency {shown(text)!r} is not valid: {reason}") from None
        name, specifier = canonicalize_name(found.name), str(found.specifier)
        # After === anything goes, and uv would fill in a ${VARIABLE} of the host's.
        if not re.fullmatch(r"[\w.,<>=!~*+-]*", specifier):
            raise Unsatisfiable(f"the dependency {text!r} is not valid: that is no version")
        extras = frozenset(map(canonicalize_name, found.extras))
        origin = _origin(found.url, place) if found.url else None
        return cls(name, extras, specifier, found.marker, origin)

    @classmethod
    def _unnamed(cls, text: str, place: Place | None) -> "Need":
        location, semicolon, marker = text.partition(";")
        location, bracket, extras = location.strip().partition("[")
        egg = re.search(r"[#&]egg=([\w.-]+)", location)
        named = cls._named(f"path{bracket}{extras}{semicolon}{marker}", place)
        name = canonicalize_name(egg[1]) if egg else ""
        return replace(named, name=name, origin=_origin(location, place))

    def applies(self, markers: Mapping[str, str], extra: str = "") -> bool:
        try:
            return self.marker is None or self.marker.evaluate({**markers, "extra": extra})
        except (ValueError, KeyError) as error:
            raise Unsatisfiable(f"the marker of {self.name} is not valid: {error}") from None

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"


@dataclass
class Declared:
    """What one project says of itself."""

    name: str = ""
    version: str = "0"
    python: str = ""
    needs: list[Need] = field(default_factory=list)
    extras: dict[str, list[Need]] = field(default_factory=dict)
    dev: list[Need] = field(default_factory=list)
    constraints: list[Need] = field(default_factory=list)
    overrides: list[Need] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    dynamic: bool = False  # only its build backend knows what it needs

    def wants(self, extra: str, markers: Mapping[str, str]) -> list[Need]:
        """What it needs with one extra, or with "" for none."""
        needs = [*self.needs, *self.extras.get(extra, ())]
        return [need for need in needs if need.applies(markers, extra)]


def checked_hashes(hashes: list[str]) -> tuple[str, ...]:
    for each in hashes:
        if not re.fullmatch(r"(md5|sha256|sha384|sha512|blake2b):[0-9a-fA-F]{32,128}", each):
            raise Unsatisfiable(f"{each[:80]!r} is not a hash such as sha256:0a1b…")
    return tuple(sorted(set(hashes)))


def shown(text: str) -> str:
    """The text without the credentials of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def _origin(location: str, place: Place | None) -> Origin:
    if place is None and not re.match(r"git\+|https?://", location):
        raise Unsatisfiable(f"a built package cannot depend on the path {shown(location)!r}")
    return (place or Place(Path(), Path())).origin(location)
