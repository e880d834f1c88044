"""An agent's own changes to its policy: what is in force, and what a team's admin may change."""

import operator
from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel
from sqlmodel import Session

from grafthost.common.formats import suggest
from grafthost.errors import GraftError, Refused
from grafthost.ledger import audit
from grafthost.ledger.database import get
from grafthost.ledger.tables import Agent
from grafthost.settings import Settings
from grafthost.settings.policy import Policy, Team

Test = Callable[[Any, Any], bool]  # may a team's admin set this value, given the operator's?


def _no_later_in(*strictest_first: str) -> Test:
    return lambda new, bound: strictest_first.index(new) <= strictest_first.index(bound)


def _anything(new: Any, bound: Any) -> bool:
    return True


# The first pattern that fits decides. A key that fits none is for the host's admins alone.
_FOR_TEAMS: dict[str, Test] = {
    "alerts.*": _anything,
    "approvals.*_hours": _anything,
    "approvals.reviewers": operator.ge,
    "approvals.marked_reads": operator.ge,
    "approvals.tools": lambda new, bound: set(new) >= set(bound),
    "budget.loop_repeats": lambda new, bound: not bound or 0 < new <= bound,
    "budget.*": operator.le,
    "evals.required": operator.ge,
    "evals.wait_seconds": _anything,
    "guards.masking": _no_later_in("mask", "secrets", "observe", "off"),
    "guards.injection": _no_later_in("strict", "mark", "off"),
    "guards.retries": _anything,
    "memory.days": operator.le,
    "memory.limit": operator.le,
    "memory.thread_kb": operator.le,
    "memory.episodes": operator.le,
    "memory.embedding_model": lambda new, bound: new is None,  # it is sent what the agent remembers
    "memory.compact*": _anything,
    "memory.window": _anything,
    "routes.model": lambda new, bound: bound is None,
}


class Setting(BaseModel):
    key: str
    value: Any
    source: Literal["default", "host", "team", "agent"]


def in_force(settings: Settings, agent: Agent) -> list[Setting]:
    layers = {
        "host": settings.policy.model_dump(exclude_unset=True),
        "team": settings.teams.get(agent.team, Team()).policy.model_dump(exclude_unset=True),
        "agent": agent.policy,
    }
    sources = {key: source for source, layer in layers.items() for key in _flat(layer)}
    return [
        Setting.model_validate(
            {"key": key, "value": shown(value), "source": sources.get(key, "default")}
        )
        for key, value in _values(settings.policy_for(agent.team, agent.policy)).items()
    ]


def change(
    session: Session,
    settings: Settings,
    agent_id: str,
    given: Mapping[str, Any],
    reset: Collection[str],
    *,
    may_loosen: bool,
) -> Agent:
    agent = get(session, Agent, agent_id, lock=True)
    own, after = _flat(agent.policy), changed(settings, agent, given, reset, may_loosen=may_loosen)
    if after != own:
        agent.policy = _nested(after)
        made = {key: shown(after[key]) for key in given}
        undone = sorted(own.keys() - after.keys())
        audit.record(session, "policy.change", agent.name, team=agent.team, set=made, reset=undone)
    return agent


def changed(
    settings: Settings,
    agent: Agent,
    given: Mapping[str, Any],
    reset: Collection[str],
    *,
    may_loosen: bool,
) -> dict[str, Any]:
    """The agent's own keys as they would be, if the change is allowed."""
    inherited = _values(settings.policy_for(agent.team))
    for key in (*given, *reset):
        if key not in inherited:
            raise GraftError(f"the policy has no key {key!r}; {suggest(key, inherited)}")
    own = _flat(agent.policy)
    kept = {key: value for key, value in own.items() if key not in reset and key in inherited}
    wanted = kept | {key: _as_typed(value, inherited[key]) for key, value in given.items()}
    values = _values(settings.policy_for(agent.team, _nested(wanted)))
    for key in () if may_loosen else given:
        # No looser than the team's, or than what the host's admin allowed this agent.
        if not any(
            _is_within(key, values[key], each)
            for each in (inherited[key], own.get(key, inherited[key]))
        ):
            raise Refused(f"only a token of the whole host may loosen {key} from {inherited[key]}")
    return {key: values[key] for key in wanted}


def _is_within(key: str, value: Any, bound: Any) -> bool:
    test = next((test for pattern, test in _FOR_TEAMS.items() if fnmatchcase(key, pattern)), None)
    return value == bound or bool(test and test(value, bound))


def _as_typed(value: Any, like: Any) -> Any:
    """On a command line, a list is its items with commas between."""
    if isinstance(like, list) and isinstance(value, str):
        return [each.strip() for each in value.split(",") if each.strip()]
    return value


def shown(value: Any) -> Any:
    """The path of a chat's webhook is its credential."""
    if isinstance(value, str) and value.lower().startswith(("http://", "https://")):
        url = urlsplit(value)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}/…"
    return value


def _values(policy: Policy) -> dict[str, Any]:
    return _flat(policy.model_dump(mode="json"))


def _flat(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        f"{name}.{key}": value for name, each in sections.items() for key, value in each.items()
    }


def _nested(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return sections
