"""The command that makes the host match a file."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.cli.views import Json

SIGNS = {
    "add": ("+", "green"),
    "change": ("~", "yellow"),
    "remove": ("-", "red"),
    "keep": ("?", ""),
}
app = Typer()


@app.command()
def apply(
    file: Path,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and plan, but do nothing.")] = False,
    prune: Annotated[bool, Option("--prune", help="Remove what is not in the file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make the host match a TOML file of agents, hooks, schedules, grants, policies and models."""
    from pydantic_core import to_jsonable_python

    from grafthost.common.formats import read_toml

    declared = to_jsonable_python(read_toml(file))
    with connect() as host:
        applied = host.post("apply", file=declared, dry_run=dry_run, prune=prune)
    if as_json:
        return views.as_json(applied)
    for change in applied["changes"]:
        sign, style = SIGNS[change["action"]]
        views.say(f"{sign} {'.'.join(map(_key, change['place']))}{_detail(change)}", style)
    _sum_up(applied, dry_run)
    for agent in () if dry_run else applied["agents"]:
        _point_out(agent)
    return None


def _sum_up(applied: Json, dry_run: bool) -> None:
    counts = Counter(change["action"] for change in applied["changes"])
    kept, team = counts.pop("keep", 0), applied["team"]
    if not counts:
        views.say(f"Nothing to change for the team {team}.")
    else:
        made = ", ".join(f"{counts[action]} to {action}" for action in SIGNS if counts[action])
        views.say(f"For the team {team}: {made}. {'Nothing was done' if dry_run else 'Done'}.")
    if kept:
        views.say("What is marked ? is not in the file, and stays. --prune removes it.")


def _point_out(agent: Json) -> None:
    name = agent["name"]
    for label, hook in agent["hooks"].items():
        where = f"at {hook['url'] or hook['path']}" if hook["is_pushed"] else "by polling"
        views.say(f"{name} takes {label} {where}")
    if agent["problem"]:
        views.say(f"{name} does not load: {agent['problem']}", "yellow")
    if agent["lacks"]:
        views.say(f"{name} asks for grants that it lacks: see `graft agents {name}`", "yellow")


def _detail(change: Json) -> str:
    before, after = change["before"], change["after"]
    if change["action"] == "add":
        return "" if after is True and "grants" in change["place"] else f" = {_value(after)}"
    if change["action"] != "change":
        return ""
    if isinstance(before, dict) and isinstance(after, dict):
        differing = [key for key in before | after if before.get(key) != after.get(key)]
        said = (f"{key} {_value(before.get(key))} -> {_value(after.get(key))}" for key in differing)
        return f": {', '.join(said) or 'its secret has a new value'}"
    return f": {_value(before)} -> {_value(after)}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else json.dumps(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each not in (None, "", [])}
    return json.dumps(value, ensure_ascii=False)
