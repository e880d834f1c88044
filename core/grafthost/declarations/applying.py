"""Checks all of a declaration, and then makes its changes in one transaction."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from sqlmodel import Session, select

from grafthost.common.formats import suggest
from grafthost.declarations import agents, plans
from grafthost.declarations.plans import Change, Entries
from grafthost.declarations.shapes import Declaration, DeclaredAgent
from grafthost.door import applied_models
from grafthost.errors import GraftError
from grafthost.fleet import policies
from grafthost.grants import Grants
from grafthost.host import Host
from grafthost.ledger import audit
from grafthost.ledger.agents import register
from grafthost.ledger.tables import DEFAULT_TEAM, Agent, Hook
from grafthost.repos.sources import Source
from grafthost.secrets import not_set

AT_ONCE = 4  # repos being fetched or loaded
MODEL_PARTS = ("model_list", "model_map")


class Rights(NamedTuple):
    """The caller's, which bound what is new. What is already on the host may stay in the file."""

    admit_source: Callable[[Source], Source]
    admit_grants: Callable[[Grants], None]
    may_loosen_policy: bool


@dataclass
class Application:
    host: Host
    file: Declaration
    team: str
    prune: bool
    rights: Rights
    _faults: list[str] = field(default_factory=list)
    _secrets: dict[str, str] = field(default_factory=dict)
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE))

    @property
    def _agents(self) -> dict[str, DeclaredAgent]:
        return self.file.agents or {}

    async def plan(self) -> list[Change]:
        """Raises with every fault that it finds."""
        rows = await self.host.ledger.read(self._rows)
        await asyncio.gather(*(self._check(name, rows) for name in self._agents))
        for name in self.file.model_secrets:
            with self._noting("model_list"):
                await self._secret(DEFAULT_TEAM, name)
        self._stop_at_faults()
        changes, after = await self.host.ledger.read(self._compare, rows)
        new = {
            each.place: after[each.place] for each in changes if each.action in ("add", "change")
        }
        for name in self._agents:
            self._check_rights(rows.get(name) or self._new_row(name), new)
        self._stop_at_faults()
        return changes

    async def carry_out(self) -> list[Change]:
        changes = await self.plan()
        if all(change.action == "keep" for change in changes):
            return changes
        host = self.host
        sealed = {
            name: await asyncio.to_thread(host.ledger.vault.seal, value)
            for name, value in self._secrets.items()
        }
        changes, written, removed = await host.ledger.write(self._write, sealed)
        await applied_models.refresh(host.ledger, host.settings, host.models)
        for agent in removed:
            await host.fleet.remove(agent)
        await asyncio.gather(*map(self._load, written))
        return changes

    def result(self, session: Session) -> list[tuple[Agent, dict[str, Hook]]]:
        """The file's agents as they now stand, with its hooks."""
        found = []
        for name, agent in self._rows(session).items():
            if wanted := self._agents.get(name):
                hooks = agents.hooks_of(session, agent, wanted)
                found.append((agent, {each: hooks[each] for each in wanted.hooks if each in hooks}))
        return found

    async def _check(self, name: str, rows: dict[str, Agent]) -> None:
        wanted, at, row = self._agents[name], f"agents.{name}", rows.get(name)
        staying = {*self._agents, *(() if self.prune else rows)}
        for label, hook in wanted.hooks.items():
            with self._noting(f"{at}.hooks.{label}"):
                value = ""
                if hook.secret:
                    value = self._secrets[hook.secret] = await self._secret(self.team, hook.secret)
                elif self.host.hooks.endpoints.source(hook.source).needs_secret:
                    raise GraftError("it needs `secret`, the name of a stored secret")
                owner = row or self._new_row(name)
                await self.host.hooks.registry.check(owner, hook.source, hook, value, staying)
        for secret in wanted.grants.secrets:
            with self._noting(f"{at}.grants.secrets"):
                await self._secret(self.team, secret)
        for called in set(wanted.grants.agents) - staying:
            advice = suggest(called, staying)
            self._faults.append(f"{at}.grants.agents: there is no agent {called!r}; {advice}")
        with self._noting(at):
            location = wanted.source.model_dump(include=agents.LOCATION)
            if row is None or row.model_dump(include=agents.LOCATION) != location:
                async with self._turns:
                    await self.host.fleet.vet(self.rights.admit_source(wanted.source))

    def _check_rights(self, agent: Agent, new: Entries) -> None:
        with self._noting(f"agents.{agent.name}.grants"):
            self.rights.admit_grants(agents.grants_in(new, agent.name))
        with self._noting(f"agents.{agent.name}.policy"):
            at, may_loosen = ("agents", agent.name, "policy"), self.rights.may_loosen_policy
            given = {".".join(place[3:]): new[place] for place in new if place[:3] == at}
            policies.changed(self.host.settings, agent, given, (), may_loosen=may_loosen)

    def _stop_at_faults(self) -> None:
        if self._faults:
            raise GraftError("\n- ".join(["nothing was changed, as:", *sorted(self._faults)]))

    def _new_row(self, name: str) -> Agent:
        location = self._agents[name].source.model_dump(include=agents.LOCATION)
        return Agent(name=name, team=self.team, **location)

    async def _secret(self, team: str, name: str) -> str:
        if (value := await self.host.secrets.value(team, name)) is None:
            raise not_set(team, name)
        return value

    @contextmanager
    def _noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except GraftError as error:
            self._faults.append(f"{place}: {error}")

    def _model_parts(self) -> list[str]:
        return [name for name in MODEL_PARTS if getattr(self.file, name) is not None]

    def _rows(self, session: Session, *, lock: bool = False) -> dict[str, Agent]:
        if self.file.agents is None:
            return {}
        query = select(Agent).where(Agent.team == self.team, Agent.registered).order_by(Agent.name)
        return {row.name: row for row in session.exec(query.with_for_update() if lock else query)}

    def _compare(self, session: Session, rows: dict[str, Agent]) -> tuple[list[Change], Entries]:
        """The changes, and the entries that they lead to."""
        stored, parts = applied_models.stored(session), self._model_parts()
        held = dict(plans.flatten((), {name: stored.get(name, {}) for name in parts}))
        for name, row in rows.items():
            held |= agents.held(session, self.host.ledger.vault, row, self._agents.get(name))
        wanted = dict(plans.flatten((), {"model_map": self.file.model_map or {}}))
        for each in self.file.model_list or ():
            deployment = each.model_dump(mode="json", exclude_defaults=True)
            wanted.setdefault(("model_list", each.model_name), []).append(deployment)
        for name, agent in self._agents.items():
            wanted |= agents.declared(name, agent, self.file.policy, self._secrets)
        after = wanted if self.prune else held | wanted
        if parts:
            applied_models.merged(self.host.settings, stored | self._models_in(after))
        changes = plans.compare(held, wanted, prune=self.prune)
        for change in changes:
            if change.place[2:3] == ("policy",):
                change.before, change.after = map(policies.shown, (change.before, change.after))
        return changes, after

    def _models_in(self, entries: Entries) -> applied_models.Applied:
        sections = plans.sections_at((), entries)
        return {name: sections.get(name, {}) for name in self._model_parts()}

    def _write(
        self, session: Session, sealed: dict[str, str]
    ) -> tuple[list[Change], list[Agent], list[Agent]]:
        """It compares again, as the host may have changed while the repos were being checked."""
        rows = self._rows(session, lock=True)
        changes, after = self._compare(session, rows)
        applied_models.store(session, self._models_in(after))
        written, removed = [], []
        made = (change for change in changes if change.action != "keep")
        for (part, name), alike in groupby(made, lambda change: change.place[:2]):
            said = [f"{change.action} {'.'.join(change.place)}" for change in alike]
            if part != "agents":
                audit.record(session, "model.apply", name, team=None, changes=said)
            elif wanted := self._agents.get(name):
                agent = rows.get(name) or register(session, self._new_row(name))
                vault, sources = self.host.vault, self.host.hooks.sources
                agents.write(session, agent, wanted, after, sealed, vault, sources)
                audit.record(session, "agent.apply", name, team=self.team, changes=said)
                written.append(agent)
            else:
                removed.append(rows[name])
        return changes, written, removed

    async def _load(self, agent: Agent) -> None:
        if agent.problem or not agent.condition:  # it is new, or may have lacked a grant
            async with self._turns:
                await self.host.flow.recheck(agent)
