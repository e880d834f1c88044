"""Gathers an agent, its skills and their packages, ready to load."""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from grafthost.errors import GraftError, Unavailable
from grafthost.repos import manifest
from grafthost.repos.environments import Environment, Environments, Runtime, Unsatisfiable
from grafthost.repos.failures import Broken, Failure, Kind
from grafthost.repos.manifest import Manifest
from grafthost.repos.options import Options
from grafthost.repos.sources import Pin, Source
from grafthost.repos.store import GitStore


@dataclass(frozen=True)
class Checkout:
    pin: Pin
    tree: Path
    manifest: Manifest
    is_skill: bool = False

    @property
    def root(self) -> Path:
        return self.tree / self.pin.source.path

    @property
    def name(self) -> str:
        return canonicalize_name(self.manifest.project.name)


@dataclass(frozen=True)
class Build:
    checkouts: tuple[Checkout, ...]  # the agent's comes first

    @property
    def pins(self) -> tuple[Pin, ...]:
        return tuple(checkout.pin for checkout in self.checkouts)

    @property
    def options(self) -> Options:
        return self.checkouts[0].manifest.options

    @property
    def offers_only_a_skill(self) -> bool:
        first = self.checkouts[0]
        groups = first.manifest.project.entry_points.keys() & {manifest.AGENTS, manifest.SKILLS}
        return groups == {manifest.SKILLS} and not (first.root / "instructions.md").exists()

    def index_of(self, source: Source) -> int:
        return [pin.source for pin in self.pins].index(source)

    def broken(self, kind: Kind, message: str, origin: int = 0, traceback: str = "") -> Broken:
        return _broken(kind, message, self.pins[origin], self.pins, traceback)


class Builder:
    def __init__(self, git: GitStore, environments: Environments) -> None:
        self.git = git
        self._environments = environments

    async def assemble(
        self, source: Source, pinned: Sequence[Pin] = (), *, as_skill: bool = False
    ) -> Build:
        """Check out the agent and its skills: as pinned, or else as they are now."""
        known = {pin.source: pin for pin in pinned}

        async def pin_of(source: Source) -> Pin:
            return known.get(source) or await self.git.resolve(source)

        head = await pin_of(source)
        agent = await self._check_out(head, [head], is_skill=as_skill)
        try:
            skills = await asyncio.gather(*map(pin_of, _skills(agent)))
        except Unavailable as error:
            if error.kind != "ref":
                raise
            raise _broken("manifest", f"a skill is not there: {error}", head, [head]) from None
        pins = [head, *skills]
        build = Build(
            (agent, *[await self._check_out(skill, pins, is_skill=True) for skill in skills])
        )
        names = [checkout.name for checkout in build.checkouts]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise build.broken("manifest", f"two of the agent and its skills are named {twice}")
        return build

    async def as_pinned(self, pins: Sequence[Pin]) -> Build:
        return await self.assemble(pins[0].source, pins)

    async def environment(
        self,
        build: Build,
        runtime: Runtime,
        *,
        testing: Checkout | None = None,
        known_good: Sequence[str] = (),
    ) -> Environment:
        """The packages that the build needs, and those for the tests of one of its checkouts."""
        requirements = ["pytest", *testing.manifest.dev_dependencies] if testing else []
        for checkout in build.checkouts:
            project = checkout.manifest.project
            requirements += [*project.dependencies, *checkout.manifest.implied_dependencies]
            if not SpecifierSet(project.requires_python).contains(runtime.version, True):
                message = f"needs Python {project.requires_python}, but gets {runtime.version}"
                raise Unavailable("python", f"{checkout.pin} {message}")
        # These are checked out, and a stranger may own the same name on the index.
        provided = {"grafthost", *(checkout.name for checkout in build.checkouts)}
        needed = [each for each in requirements if _name(each) not in provided]
        try:
            return await self._environments.provide(runtime, needed, known_good)
        except Unsatisfiable as error:
            raise build.broken("dependencies", str(error), _blame(build, str(error))) from None

    async def _check_out(self, pin: Pin, pins: Sequence[Pin], is_skill: bool) -> Checkout:
        tree = await self.git.tree(pin)
        try:
            return _read_checkout(pin, tree, is_skill)
        except GraftError as error:
            raise _broken("manifest", str(error), pin, pins) from None


@functools.lru_cache(maxsize=2048)
def _read_checkout(pin: Pin, tree: Path, is_skill: bool) -> Checkout:
    root = manifest.inside(tree, pin.source.path)
    if not root.is_dir():
        raise GraftError(f"there is no folder {pin.source.path!r}")
    return Checkout(pin, tree, manifest.read(root, pin.source, is_skill), is_skill)


def _skills(agent: Checkout) -> list[Source]:
    try:
        sources = list(dict.fromkeys(map(Source.from_requirement, agent.manifest.options.skills)))
        if any(source.is_local for source in sources) and not agent.pin.source.is_local:
            raise GraftError("a remote repo cannot name a local path")
    except GraftError as error:
        raise _broken("manifest", f"[tool.graft] skills: {error}", agent.pin, [agent.pin]) from None
    return sources


def _name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return requirement


def _blame(build: Build, complaint: str) -> int:
    """The first checkout that asks for a package which uv complains of."""
    for index, checkout in enumerate(build.checkouts):
        if any(_name(each) in complaint for each in checkout.manifest.project.dependencies):
            return index
    return 0


def _broken(
    kind: Kind, message: str, origin: Pin, pins: Sequence[Pin], traceback: str = ""
) -> Broken:
    return Broken(
        Failure(kind=kind, message=message, traceback=traceback, origin=origin, pins=tuple(pins))
    )
