"""From the agent's and skills' files to their environment."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from grafthost.errors import GraftError, Unavailable
from grafthost.repos.checkouts import Build, Checkout
from grafthost.repos.dependencies import locks, projects
from grafthost.repos.dependencies.needs import Declared, Need, Place, Unsatisfiable
from grafthost.repos.environments import Environment, Environments, Order
from grafthost.repos.store import GitStore
from grafthost.repos.supply.gathering import Gathering, Owner
from grafthost.repos.supply.wheels import Wheels, Workplace


class Supplier:
    """Serves one request, and keeps track of which checkout a failure would be due to."""

    def __init__(self, git: GitStore, environments: Environments, workplace: Workplace) -> None:
        self._git = git
        self._environments = environments
        self._workplace = workplace
        self._blamed = 0

    async def supply(
        self, build: Build, testing: Checkout | None, known_good: Sequence[str]
    ) -> Environment:
        try:
            return await self._supply(build, testing, known_good)
        except Unavailable:
            raise
        except GraftError as error:
            log = error.log if isinstance(error, Unsatisfiable) else ""
            raise build.broken("dependencies", str(error), self._blamed, log) from None

    async def _supply(
        self, build: Build, testing: Checkout | None, known_good: Sequence[str]
    ) -> Environment:
        # A skill is a library here, so only the agent's lock counts.
        home = _home(build.checkouts[0])
        lock = await asyncio.to_thread(locks.find, home)
        locked = await asyncio.to_thread(projects.read, home)
        owners, python = [], _python(lock.python) & _python(locked.python)
        for self._blamed, each in enumerate(build.checkouts):
            declared = await asyncio.to_thread(projects.read, each.place, each is testing)
            owners.append(Owner(each.name, each.pin.source, each.place, declared))
            python &= _python(declared.python)
        usual = await self._workplace.runtime()
        runtime = await asyncio.to_thread(self._environments.pythons.choose, usual, python)
        maker = Wheels(self._environments, self._workplace, runtime)
        gathering = Gathering(self._git, maker, lock)
        try:
            for owner, each in zip(owners, build.checkouts, strict=True):
                await gathering.add(owner, _implied(each), each is testing)
            await gathering.follow()
        finally:
            self._blamed = owners.index(gathering.at_work or owners[0])

        order, stale = _locked(await asyncio.to_thread(gathering.order), lock, locked)
        try:
            environment = await maker.fill(order, known_good)
        except Unsatisfiable as error:
            words = set(re.findall(r"[\w.-]*\w", str(error)))
            askers = (owner for owner, need in gathering.from_index if need.name in words)
            self._blamed = min(map(owners.index, askers), default=0)
            held = f" ({stale or f'versions are held by {lock.name}'})" if lock.name else ""
            raise Unsatisfiable(f"{error}{held}", error.log) from None
        importable = {owner.name: owner.importable for owner in owners}
        return replace(environment, importable=importable, notes=[stale] if stale else [])


def _locked(order: Order, lock: locks.Lock, project: Declared) -> tuple[Order, str]:
    """The order held to the lock, or if that is stale, kept near it; and then why it is."""
    markers = order.runtime.markers
    exempt = {*order.provided, *(need.name for need in order.overrides)}
    asked = [need for need in project.wants("", markers) if need.name not in exempt]
    pins = [pin for pin in lock.versions(markers).values() if pin.name not in order.provided]
    if stale := lock.staleness([need for need in asked if need.origin is None], markers):
        return replace(order, preferred=sorted(map(str, pins))), stale
    return replace(order, constraints=[*order.constraints, *pins]), ""


def _implied(checkout: Checkout) -> list[Need]:
    place, convention = checkout.place, checkout.manifest.convention
    named = [Need.parse(text, place) for text in checkout.manifest.implied_dependencies]
    folders = convention.folders if convention else []
    paths = [_home(checkout).folder, *map(place.path, folders)]
    return [*named, *(Need("", origin=path) for path in paths)]


def _home(checkout: Checkout) -> Place:
    """The project that the checkout is part of. One written for Graft is its own."""
    return projects.nearest(checkout.place) if checkout.manifest.entry else checkout.place


def _python(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        raise Unsatisfiable(f'requires-python {text!r} must read like ">=3.11"') from None
