"""Follows dependencies through paths, git repos and URLs, until only the index's are left."""

import asyncio
import re
from collections import deque
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from grafthost.common.addresses import Address
from grafthost.errors import Unavailable
from grafthost.repos.dependencies import projects
from grafthost.repos.dependencies.layout import Importable, import_roots
from grafthost.repos.dependencies.locks import Lock
from grafthost.repos.dependencies.needs import (
    DEV_GROUPS,
    Declared,
    Need,
    Origin,
    Place,
    Unsatisfiable,
    shown,
)
from grafthost.repos.environments import Order
from grafthost.repos.sources import Source
from grafthost.repos.store import GitStore
from grafthost.repos.supply import installer, wheels

MAX_PROJECTS = 200
# The worker stands in for it, and a stranger could own the name on the index.
STOOD_IN_FOR = "grafthost"


@dataclass(eq=False)
class Owner:
    """The agent or one of its skills, to which each dependency is traced."""

    name: str
    source: Source
    place: Place
    declared: Declared
    importable: list[Importable] = field(default_factory=list)


_Project = tuple[Owner, Declared]


class Gathering:
    def __init__(self, git: GitStore, maker: wheels.Wheels, lock: Lock) -> None:
        self._git = git
        self._maker = maker
        self._lock = lock
        self._markers = maker.runtime.markers
        self._settings = maker.environments.settings
        self._waiting: deque[tuple[Owner, Need]] = deque()
        # The index is not asked for these, as a stranger may own the same name there.
        self._by_name: dict[str, _Project] = {}
        self._by_origin: dict[Origin, _Project] = {}
        self._expanded: set[tuple[int, str]] = set()
        self._wheels: list[Path] = []
        self.from_index: list[tuple[Owner, Need]] = []
        self.at_work: Owner | None = None  # whose dependency it was, if one fails

    async def add(self, owner: Owner, implied: list[Need], testing: bool) -> None:
        self.at_work = owner
        declared = await self._import_in_place(owner, owner.place, owner.declared)
        self._remember((owner, declared), owner.place.folder, owner.name)
        self._expand(owner, declared, DEV_GROUPS if testing else ())
        more = [*implied, *declared.dev, *([Need("pytest")] if testing else [])]
        self._waiting += [(owner, need) for need in more if need.applies(self._markers)]

    async def follow(self) -> None:
        while self._waiting:
            self.at_work, need = self._waiting.popleft()
            if need.name == STOOD_IN_FOR:
                continue
            if known := self._by_name.get(need.name) or self._by_origin.get(need.origin):
                self._expand(*known, tuple(need.extras))
            elif need.origin is None:
                self.from_index.append((self.at_work, need))
            else:
                declared = await self._obtain(self.at_work, self._lock.pinned(need))
                self._remember((self.at_work, declared), need.origin, need.name)
                self._expand(self.at_work, declared, tuple(need.extras))
                # The index may have been asked for the same name.
                self._waiting += self.from_index
                self.from_index = []

    def order(self) -> Order:
        every = [declared for _, declared in self._by_origin.values()]
        named = [url for declared in every for url in declared.indexes]
        installer.check_indexes(self._settings, [*named, *sorted(self._lock.indexes)])

        def usable(needs: list[Need]) -> list[Need]:
            return [each for each in needs if each.origin is None and each.applies(self._markers)]

        return Order(
            self._maker.runtime,
            needs=[need for _, need in self.from_index],
            constraints=usable([need for declared in every for need in declared.constraints]),
            overrides=usable([need for declared in every for need in declared.overrides]),
            wheels=self._wheels,
            provided=sorted({STOOD_IN_FOR, *self._by_name}),
        )

    def _remember(self, project: _Project, origin: Origin, name: str) -> None:
        self._by_origin[origin] = project
        for each in (name, project[1].name):
            if re.fullmatch(r"[a-z0-9][a-z0-9-]*(?<!-)", each):
                self._by_name.setdefault(each, project)

    def _expand(self, owner: Owner, declared: Declared, extras: tuple[str, ...]) -> None:
        for extra in ("", *sorted(extras)):
            if (id(declared), extra) not in self._expanded:
                self._expanded.add((id(declared), extra))
                self._waiting += [(owner, need) for need in declared.wants(extra, self._markers)]

    async def _obtain(self, owner: Owner, need: Need) -> Declared:
        if len(self._wheels) + len(owner.importable) > MAX_PROJECTS:
            raise Unsatisfiable(f"more than {MAX_PROJECTS} dependencies are paths, repos or URLs")
        origin, tree = need.origin, owner.place.tree
        if isinstance(origin, Path) and origin.is_dir():
            place = owner.place.at(origin)
            return await self._import_in_place(
                owner, place, await asyncio.to_thread(projects.read, place)
            )
        if isinstance(origin, Path):
            if not origin.is_file():
                raise Unsatisfiable(f"the dependency {origin.relative_to(tree)} is not in the repo")
            wheel = await self._maker.from_tree(tree, origin)
        elif isinstance(origin, Source):
            wheel = await self._from_git(owner, origin)
        else:
            self._check_host(owner, str(origin), urlsplit(str(origin)).hostname)
            wheel = await self._maker.from_url(str(origin), need.hashes)
        declared, _ = await asyncio.to_thread(wheels.read, wheel)
        declared.needs = list(map(self._lock.located, declared.needs))
        self._wheels.append(wheel)
        return declared

    async def _import_in_place(self, owner: Owner, place: Place, declared: Declared) -> Declared:
        """A project in the repo is not installed, so that a change to its code installs nothing."""
        files: list[str] = []
        if declared.dynamic:
            wheel = await self._maker.from_tree(place.tree, place.folder)
            built, files = await asyncio.to_thread(wheels.read, wheel)
            needs = [*declared.needs, *built.needs]
            declared = replace(
                declared,
                name=built.name,
                version=built.version,
                needs=needs,
                entry_points=built.entry_points,
            )
        roots = await asyncio.to_thread(import_roots, place, files)
        owner.importable.append(
            Importable(declared.name, declared.version, roots, declared.entry_points)
        )
        return declared

    async def _from_git(self, owner: Owner, source: Source) -> Path:
        if not source.is_local:
            self._check_host(owner, source.url, Address.of(source.url).host)
        named = owner.source.neighbour(source.url)  # so it gets only a skill's rights
        source = named.model_copy(update={"ref": source.ref, "path": source.path})
        try:
            tree = await self._git.tree(await self._git.resolve(source))
        except Unavailable as error:
            if error.kind != "ref":
                raise
            raise Unsatisfiable(f"a git dependency is not there: {error}") from None
        return await self._maker.from_tree(tree, Place(tree, tree).path(source.path))

    def _check_host(self, owner: Owner, url: str, host: str | None) -> None:
        own = Address.of(owner.source.url).host
        if host not in (own, *map(str.lower, self._settings.hosts)):
            advice = (
                f'an operator can allow it with hosts = ["{host}"] under [packages] in graft.toml'
            )
            raise Unavailable("index", f"{owner.name} depends on {shown(url)}; {advice}")
