"""One agent's entries: from the file, from its rows, and back into its rows."""

from typing import Any

from pydantic import SecretStr
from sqlmodel import Session, select

from grafthost.common.folders import digest
from grafthost.declarations.plans import Entries, flatten, sections_at
from grafthost.declarations.shapes import DeclaredAgent
from grafthost.errors import Unavailable
from grafthost.grants import Grants
from grafthost.hooks.endpoints import Sources
from grafthost.hooks.registry import replace_secret, save
from grafthost.ledger.tables import Agent, Hook, now
from grafthost.ledger.vault import Vault
from grafthost.repos.locations import Location
from grafthost.repos.options import Schedule
from grafthost.settings.policy import Policy
from grafthost.triggers.terms import Terms

LOCATION = set(Location.model_fields)


def declared(name: str, agent: DeclaredAgent, shared: Policy, secrets: dict[str, str]) -> Entries:
    at = ("agents", name)
    entries: Entries = {at: agent.source.model_dump(include=LOCATION)}
    entries.update(flatten((*at, "grants"), agent.grants.model_dump(mode="json")))
    for policy in (shared, agent.policy):
        entries.update(flatten((*at, "policy"), policy.model_dump(mode="json", exclude_unset=True)))
    if agent.schedules is not None:  # one entry, or to edit a time would leave the old one running
        entries[*at, "schedules"] = [each.model_dump() for each in agent.schedules]
    for label, hook in agent.hooks.items():
        entries[*at, "hooks", label] = _hook(hook.source, hook, secrets.get(hook.secret or "", ""))
    return entries


def held(session: Session, vault: Vault, agent: Agent, wanted: DeclaredAgent | None) -> Entries:
    at = ("agents", agent.name)
    entries: Entries = {at: agent.model_dump(include=LOCATION)}
    grants = Grants.model_validate(agent.grants).model_dump(mode="json")
    entries.update(flatten((*at, "grants"), grants))
    entries.update(flatten((*at, "policy"), agent.policy))
    if agent.schedules or (wanted and wanted.schedules is not None):
        entries[*at, "schedules"] = [Schedule(**each).model_dump() for each in agent.schedules]
    for label, hook in hooks_of(session, agent, wanted).items():
        entries[*at, "hooks", label] = _hook(hook.source, Terms.of(hook), _secret(vault, hook))
    return entries


def hooks_of(session: Session, agent: Agent, wanted: DeclaredAgent | None) -> dict[str, Hook]:
    """By their labels in the file. One made by hand has its id as its label."""
    labels = {_hook_id(agent, label): label for label in (wanted.hooks if wanted else ())}
    hooks = session.exec(select(Hook).where(Hook.agent_id == agent.id))
    return {labels.get(hook.id, hook.id): hook for hook in hooks}


def grants_in(entries: Entries, name: str) -> Grants:
    granted, empty = sections_at(("agents", name, "grants"), entries), Grants().model_dump()
    return Grants.model_validate(
        {
            kind: each if isinstance(empty[kind], dict) else sorted(each)
            for kind, each in granted.items()
        }
    )


def write(
    session: Session,
    agent: Agent,
    wanted: DeclaredAgent,
    entries: Entries,
    sealed: dict[str, str],
    vault: Vault,
    sources: Sources,
) -> None:
    """The row stays, whatever its URL becomes, and with it the agent's memory and hooks."""
    at = ("agents", agent.name)
    if agent.model_dump(include=LOCATION) != entries[at]:
        unseen = {"head": None, "problem": None, "condition": None, "head_seen_at": now()}
        agent.sqlmodel_update(entries[at] | unseen)
    agent.grants = grants_in(entries, agent.name).model_dump(mode="json")
    agent.policy = sections_at((*at, "policy"), entries)
    agent.schedules = entries.get((*at, "schedules"), [])
    session.add(agent)
    hooks = hooks_of(session, agent, wanted)
    for label, hook in hooks.items():
        if (*at, "hooks", label) not in entries:
            session.delete(hook)
    for label, each in wanted.hooks.items():
        hook = hooks.get(label) or Hook(id=_hook_id(agent, label), agent_id=agent.id)
        hook.source = each.source
        each.apply_to(hook)
        new = sealed[each.secret] if each.secret else None
        if _secret(vault, hook) != (vault.open(new) if new else ""):
            replace_secret(hook, new)
        save(session, hook, sources[each.source])


def _hook(source: str, terms: Terms, secret: str) -> dict[str, Any]:
    said = terms.model_dump(include=set(Terms.model_fields), exclude_defaults=True)
    return said | {"source": source, "events": sorted(terms.events), "secret": SecretStr(secret)}


def _secret(vault: Vault, hook: Hook) -> str:
    try:
        return vault.open(hook.sealed_secret) if hook.sealed_secret else ""
    except Unavailable:  # applying it again mends it
        return ""


def _hook_id(agent: Agent, label: str) -> str:
    return f"hook_{digest(agent.id, label)[:21]}"
