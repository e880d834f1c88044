"""Commands for making, checking and registering agents."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from grafthost.cli import uploads, views
from grafthost.cli.arguments import AsJson, Entry, Folder, Ref, draft, location
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

app = Typer()


@app.command()
def new(
    template: Annotated[
        str,
        Argument(help="coded-agent, declarative-agent, skill, code-reviewer, scheduled-reconciler"),
    ],
    folder: Annotated[Path, Argument(metavar="DIR")],
) -> None:
    """Start a repo from a template."""
    from grafthost.cli import templates

    templates.copy(template, folder)
    views.say(f"Made {folder}. Next: graft check {shlex.quote(str(folder))}")


@app.command()
def check(
    target: Annotated[str, Argument(metavar="DIR_OR_URL")],
    ref: Ref = None,
    path: Folder = None,
    entry: Entry = None,
    as_json: AsJson = False,
) -> None:
    """Load and test a repo as the host would."""
    with connect() as host:
        checked = uploads.check_repo(host, draft(target, ref, path, entry))
    (views.as_json if as_json else views.check)(checked)
    raise Exit(0 if checked["ok"] else 1)


@app.command()
def add(
    url: str,
    name: Annotated[str | None, Option(help="By default, the repo's name.")] = None,
    ref: Ref = None,
    path: Folder = None,
    entry: Entry = None,
    team: Annotated[str | None, Option(help="The team that will own it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Register an agent repo."""
    with connect() as host:
        agent = host.post("agents", name=name, team=team, **location(url, ref, path, entry))
        if not as_json:
            views.say(f"Added {agent['name']}.")
        (views.as_json if as_json else views.agent)(agent)


@app.command()
def agents(name: Annotated[str | None, Argument()] = None, as_json: AsJson = False) -> None:
    """List the registered agents, or show one with its grants and what it lacks."""
    with connect() as host:
        if name:
            return (views.as_json if as_json else views.agent)(host.get("agents", name))
        page = host.get("agents")
    if as_json:
        return views.as_json(page)
    from grafthost.common.teams import DEFAULT_TEAM  # pydantic

    rows = [
        {
            "name": each["name"],
            "team": each["team"],
            "repo": each["url"],
            "head": views.short(each["head"]),
            "last good": views.short(each["last_good"]),
            "problem": views.brief(each["problem"] or ("paused" if each["is_paused"] else "")),
        }
        for each in page["items"]
    ]
    columns = ["name", "team", "repo", "head", "last good", "problem"]
    if all(row["team"] == DEFAULT_TEAM for row in rows):
        columns.remove("team")
    cells = ([row[name] for name in columns] for row in rows)
    return views.table(columns, cells, "No agents yet: graft add URL")


@app.command()
def policy(
    agent: str,
    changes: Annotated[list[str] | None, Argument(metavar="[SECTION.KEY=VALUE]...")] = None,
    reset: Annotated[
        list[str] | None, Option(metavar="SECTION.KEY", help="Inherit this again.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the policy in force for an agent and where each value comes from, or change it."""
    if odd := [each for each in changes or () if "=" not in each]:
        raise GraftError(f"{odd[0]!r} must read SECTION.KEY=VALUE, such as budget.day_dollars=5")
    given = dict(each.split("=", 1) for each in changes or ())
    touched = {*given, *(reset or ())}
    with connect() as host:
        if touched:
            page = host.post("agents", agent, "policy", set=given, reset=reset or [])
        else:
            page = host.get("agents", agent, "policy")
    if as_json:
        return views.as_json(page)
    rows = (
        (each["key"], json.dumps(each["value"], ensure_ascii=False), each["source"])
        for each in page["items"]
        if each["key"] in touched or not touched
    )
    return views.table(("key", "value", "from"), rows, "The policy has no keys.")


@app.command()
def remove(name: str) -> None:
    """Remove an agent and its hooks. Its past runs and its data folder are kept."""
    with connect() as host:
        id = host.get("agents", name)["id"]
        host.delete("agents", name)
    views.say(f"Removed {name}. Its data is kept in data/{id}, in the host's home.")
