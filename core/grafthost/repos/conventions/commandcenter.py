"""Reads CommandCenter's `config.json`."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt, StringConstraints

from grafthost.common.formats import suggest, validate
from grafthost.repos.conventions.base import (
    Convention,
    Foreign,
    WebhookRoute,
    example_variables,
    inside,
    read_json,
    requests_for,
    text_of,
)
from grafthost.repos.conventions.integrations import INTEGRATIONS
from grafthost.repos.options import Options
from grafthost.repos.sources import Source

FILE, CODE = "config.json", "agents.py"
_PINNED_FRAMEWORK = re.compile(r"^[^#\n]*agent.framework(.core)? *[=<~]", re.MULTILINE)
Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


class Budget(Foreign):
    max_runtime_seconds: PositiveFloat | None = None
    max_llm_calls: PositiveInt | None = None
    max_tool_calls: PositiveInt | None = None


class Server(Foreign):
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}


class Trigger(Foreign):
    """A schedule if it has `cron`, or a webhook route if it has `source`."""

    cron: str | None = Field(None, validation_alias=AliasChoices("cron", "schedule"))
    timezone: str = "UTC"
    text: str = Field("", validation_alias=AliasChoices("text", "prompt", "message"))
    source: str | None = None
    event_type: str = Field("*", validation_alias=AliasChoices("event_type", "event"))


class Config(Foreign):
    model_tier: Name = ""
    execution_budget: Budget = Budget()
    integrations: list[Name] = Field([], max_length=64)
    optional_integrations: list[Name] = Field([], max_length=64)
    tool_scope: list[str] | None = None
    own_tool_scope: list[str] | None = None
    skill_repos: list[str] = []
    mcp_servers: dict[str, Server] | list[str] = {}
    triggers: list[Trigger | str] = []
    webhook_routes: list[WebhookRoute] = []


def read(root: Path, source: Source) -> Convention | None:
    if not (inside(root, FILE).is_file() and inside(root, CODE).is_file()):
        return None
    # Both names are common, so a repo that has shown no other sign is left to the other formats.
    if "build_agents" not in text_of(root, CODE) and not _looks_like_ours(text_of(root, FILE)):
        return None
    config, notes = read_json(Config, root, FILE), list[str]()
    variables, hosts = _integrations(config, example_variables(root), notes)
    servers = _servers(config, notes)
    triggers = _triggers(config, notes)
    options = {
        "model": config.model_tier.removeprefix("tier-") or None,
        "timeout": config.execution_budget.max_runtime_seconds,
        "model_calls": config.execution_budget.max_llm_calls,
        "tool_calls": config.execution_budget.max_tool_calls,
        "skills": [_beside(source.url, name) for name in config.skill_repos],
        "mcp": servers,
        "schedules": [
            t.model_dump(include={"cron", "timezone", "text"}) for t in triggers if t.cron
        ],
        "hosts": hosts,
        **requests_for([*variables, *re.findall(r"\$\{(\w+)", str(servers))]),
    }
    routes = [WebhookRoute(source=t.source, event_type=t.event_type) for t in triggers if t.source]
    return Convention(
        format="commandcenter",
        entry=source.entry or f"{CODE}:build_agents",
        options=validate(Options, options, FILE),
        dependencies=_framework(root),
        tool_scope=config.tool_scope,
        own_tool_scope=config.own_tool_scope,
        webhook_routes=[*config.webhook_routes, *routes],
        notes=notes,
    )


def _looks_like_ours(text: str) -> bool:
    return any(f'"{key}"' in text for key in ("skill_repos", "max_mutation_attempts", "tool_scope"))


def _integrations(
    config: Config, examples: list[str], notes: list[str]
) -> tuple[list[str], list[str]]:
    variables, hosts = [], []
    for name in (*config.integrations, *config.optional_integrations):
        prefix = re.sub(r"\W", "_", name.upper()) + "_"
        guessed = [each for each in examples if each.startswith(prefix)]
        its_variables, its_hosts = INTEGRATIONS.get(name, (guessed, []))
        variables += its_variables
        hosts += its_hosts
        if name not in INTEGRATIONS:
            advice = f"request them in [tool.graft], or {suggest(name, INTEGRATIONS)}"
            notes.append(f"{FILE}: the hosts of the integration {name!r} are unknown; {advice}")
    return variables, list(dict.fromkeys(hosts))


def _servers(config: Config, notes: list[str]) -> dict[str, Any]:
    if isinstance(config.mcp_servers, dict):
        return {name: server.model_dump() for name, server in config.mcp_servers.items()}
    notes += [
        f"{FILE}: give the MCP server {name} a command or a url" for name in config.mcp_servers
    ]
    return {}


def _triggers(config: Config, notes: list[str]) -> list[Trigger]:
    understood = []
    for number, each in enumerate(config.triggers, 1):
        if isinstance(each, str) and len(each.split()) == 5:
            understood.append(Trigger(cron=each))
        elif isinstance(each, Trigger) and (each.cron or each.source):
            understood.append(each)
        else:
            notes.append(f"{FILE}: trigger {number} has no cron and no source, and is left out")
    return understood


def _beside(agent_url: str, skill: str) -> str:
    """A skill's bare name means a repo of the agent's owner; `owner/name`, one on its forge."""
    if ":" in skill or skill.startswith(("/", "git+")):
        return skill
    base = agent_url.removesuffix("/.git")
    for _ in skill.partition("@")[0].partition("#")[0].split("/"):
        base = re.sub(r"[^/:]+/?$", "", base)
    return base + skill


def _framework(root: Path) -> list[str]:
    """CommandCenter installs the framework for its agents, unless they pin one themselves."""
    declared = text_of(root, "pyproject.toml") + "\n" + text_of(root, "requirements.txt")
    pinned = _PINNED_FRAMEWORK.search(declared)
    return [] if pinned else ["agent-framework-core", "agent-framework-openai"]
