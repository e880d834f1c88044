"""Gathers an agent, its skills and their packages, ready to load."""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from grafthost.common import stages
from grafthost.common.folders import touch
from grafthost.errors import GraftError, Unavailable
from grafthost.repos import manifest
from grafthost.repos.checkouts import Build, Checkout, broken
from grafthost.repos.environments import Environment, Environments
from grafthost.repos.failures import Broken
from grafthost.repos.sources import Pin, Source
from grafthost.repos.store import GitStore
from grafthost.repos.supply.supplier import Supplier
from grafthost.repos.supply.wheels import Workplace

__all__ = ["Build", "Builder", "Checkout"]


class Builder:
    def __init__(self, git: GitStore, environments: Environments) -> None:
        self.git = git
        self.environments = environments

    async def assemble(
        self, source: Source, pinned: Sequence[Pin] = (), *, as_skill: bool = False
    ) -> Build:
        """Check out the agent and its skills: as pinned, or else as they are now."""
        stages.enter("fetch")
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
            raise broken("manifest", f"a skill is not there: {error}", head, [head]) from None
        pins = [head, *skills]
        checkouts = [agent]
        for skill in skills:
            found = await self._check_out(skill, pins, is_skill=True)
            checkouts.append(_named_apart(found, checkouts))
        build = Build(tuple(checkouts))
        names = [checkout.name for checkout in build.checkouts]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise build.broken("manifest", f"two of the agent and its skills are named {twice}")
        return build

    async def as_pinned(self, pins: Sequence[Pin]) -> Build:
        return await self.assemble(pins[0].source, pins)

    async def as_any_repo(self, pins: Sequence[Pin]) -> Build:
        """One that is no agent, or whose manifest is broken, still has files and packages."""
        try:
            return await self.as_pinned(pins)
        except Broken:
            plain = Checkout.plain(pins[0], await self.git.tree(pins[0]))
            if not manifest.inside(plain.tree, plain.pin.source.path).is_dir():
                raise
            return Build((plain,))

    async def environment(
        self,
        build: Build,
        workplace: Workplace,
        *,
        testing: Checkout | None = None,
        known_good: Sequence[str] = (),
    ) -> Environment:
        """The packages that the build needs, and those for the tests of one of its checkouts."""
        supplier = Supplier(self.git, self.environments, workplace)
        return await supplier.supply(build, testing, known_good)

    async def _check_out(self, pin: Pin, pins: Sequence[Pin], is_skill: bool) -> Checkout:
        tree = await self.git.tree(pin)
        if not touch(tree):  # it has just been collected
            tree = await self.git.tree(pin)
        try:
            return _read_checkout(pin, tree, is_skill)
        except GraftError as error:
            raise broken("manifest", str(error), pin, pins) from None


@functools.lru_cache(maxsize=2048)
def _read_checkout(pin: Pin, tree: Path, is_skill: bool) -> Checkout:
    root = manifest.inside(tree, pin.source.path)
    if not root.is_dir():
        raise GraftError(f"there is no folder {pin.source.path!r}")
    return Checkout(pin, tree, manifest.read(root, pin.source, is_skill), is_skill)


def _named_apart(skill: Checkout, earlier: Sequence[Checkout]) -> Checkout:
    """Many repos of Agent Skills are called `skills`, and only a Python package needs its name."""
    project = skill.manifest.project
    if project.entry_points or all(each.name != skill.name for each in earlier):
        return skill
    renamed = project.model_copy(update={"name": f"{skill.name}-{len(earlier)}"})
    return replace(skill, manifest=skill.manifest.model_copy(update={"project": renamed}))


def _skills(agent: Checkout) -> list[Source]:
    try:
        named = agent.manifest.options.skills
        sources = [Source.from_requirement(text, named_by=agent.pin.source) for text in named]
    except GraftError as error:
        raise broken("manifest", f"[tool.graft] skills: {error}", agent.pin, [agent.pin]) from None
    return list(dict.fromkeys(sources))
