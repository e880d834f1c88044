"""Where uv's and Poetry's tables say that a package comes from, in place of the index."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from grafthost.common.formats import read_toml, validate
from grafthost.repos.dependencies.needs import Need, Origin, Place, Table, Unsatisfiable
from grafthost.repos.manifest import FILE
from grafthost.repos.sources import Source


class Redirect(Table):
    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    subdirectory: str = ""
    path: str = ""
    url: str = ""

    def origin(self, place: Place) -> Origin:
        if self.git:
            return Source.of(self.git, self.rev or self.tag or self.branch, self.subdirectory)
        return place.origin(self.path or self.url) if self.path or self.url else None


class _UvSource(Redirect):
    workspace: bool = False
    index: str = ""
    marker: str = ""


class _Index(Table):
    name: str = ""
    url: str
    explicit: bool = False


class _Workspace(Table):
    members: list[str] = []


class Uv(Table):
    sources: dict[str, _UvSource | list[_UvSource]] = {}
    index: list[_Index] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    workspace: _Workspace | None = None
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[str] = []


class _Tools(Table):
    uv: Uv = Uv()


class _Named(Table):
    name: str = ""


class _Document(Table):
    project: _Named = _Named()
    tool: _Tools = _Tools()


@dataclass(frozen=True)
class Workspace:
    """The `[tool.uv]` tables that bear on a project: its own, then its workspace's."""

    tables: list[tuple[Place, Uv]]

    @classmethod
    def around(cls, place: Place) -> "Workspace":
        own, *above = place.and_above()
        tables = [(own, _document(own).tool.uv)]
        for each in () if tables[0][1].workspace else above:
            if (uv := _document(each).tool.uv).workspace:
                if own.folder in _members(each, uv):
                    tables.append((each, uv))
                break
        return cls(tables)

    def redirect(self, need: Need) -> list[Need]:
        """The need as its sources have it: once for each, as they can differ by marker."""
        for place, uv in self.tables:
            if sources := _sources(uv, need.name):
                found = [self._redirected(need, source, place) for source in sources]
                return [*found, need] if all(source.marker for source in sources) else found
        return [need]

    def indexes(self, needs: list[Need]) -> list[str]:
        tables = [uv for _, uv in self.tables]
        named = {each.index for uv in tables for need in needs for each in _sources(uv, need.name)}
        used = [
            each for uv in tables for each in uv.index if not each.explicit or each.name in named
        ]
        plain = [url for uv in tables for url in (uv.index_url, *uv.extra_index_url) if url]
        return [*(each.url for each in used), *plain]

    def _redirected(self, need: Need, source: _UvSource, place: Place) -> Need:
        if source.marker:
            both = f"({need.marker}) and ({source.marker})" if need.marker else source.marker
            need = replace(need, marker=Need.parse(f"{need.name}; {both}").marker)
        origin = self._member(need.name) if source.workspace else source.origin(place)
        return replace(need, origin=origin or need.origin)

    def _member(self, name: str) -> Path:
        place, uv = self.tables[-1]
        for folder in (place.folder, *_members(place, uv)):
            if canonicalize_name(_document(place.at(folder)).project.name) == name:
                return folder
        raise Unsatisfiable(f"no member of [tool.uv.workspace] is named {name}")


def _sources(uv: Uv, name: str) -> list[_UvSource]:
    found = next((each for key, each in uv.sources.items() if canonicalize_name(key) == name), [])
    return found if isinstance(found, list) else [found]


def _members(place: Place, uv: Uv) -> Iterator[Path]:
    for pattern in uv.workspace.members if uv.workspace else ():
        relative = str(place.path(pattern).relative_to(place.tree))
        for found in sorted(place.tree.glob(relative)) if relative != "." else [place.tree]:
            yield place.path(str(found))


def _document(place: Place) -> _Document:
    file = place.path(FILE)
    shown = str(file.relative_to(place.tree))
    return validate(_Document, read_toml(file), shown) if file.is_file() else _Document()
