"""`graft issues`: triages a forge's issues, and stays with the goal of each."""

import io
import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import Annotated

from typer import Exit, Option, Typer

from grafthost.cli import goals, views
from grafthost.cli.arguments import AsJson, is_url
from grafthost.cli.connection import connect
from grafthost.client import Client
from grafthost.common.text import one_line
from grafthost.errors import GraftError

_OPTIONS = {"dollars": "budget"}  # where a term has another name here
app = Typer()


@app.command()
def issues(
    repo: Annotated[
        str, Option(metavar="PATH_OR_URL", help="A folder, by default this one, means its origin.")
    ] = ".",
    label: Annotated[list[str] | None, Option(help="Repeat it to ask for several at once.")] = None,
    milestone: Annotated[str | None, Option(metavar="TITLE")] = None,
    assignee: Annotated[str | None, Option(metavar="LOGIN")] = None,
    search: Annotated[str | None, Option(help="Words for the forge's own search.")] = None,
    issue: Annotated[
        list[int] | None, Option(metavar="NUMBER", help="Only this one, whatever triage says.")
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Start an --issue whose goal has ended.")
    ] = False,
    limit: Annotated[int, Option(help="The most goals to start.")] = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the triage, and start none.")] = False,
    yes: goals.Yes = False,
    ref: Annotated[str | None, Option(help="The branch to start from.")] = None,
    path: Annotated[str | None, Option(help="The project's folder inside the repo.")] = None,
    check: goals.Check = None,
    budget: goals.Budget = None,
    model: goals.Model = None,
    worker: goals.Worker = None,
    as_json: AsJson = False,
) -> None:
    """Triage a repo's open issues, and run each that is ready as a goal."""
    where = {"url": repo if is_url(repo) else _origin(repo), "ref": ref, "path": path}
    with connect() as host:
        taken = host.post(
            "issues",
            repo=where,
            labels=label or [],
            milestone=milestone,
            assignee=assignee,
            search=search,
            numbers=issue or [],
            again=again,
            limit=limit,
            dry_run=dry_run,
            check=check,
            dollars=budget,
            model=model,
            worker=worker,
        )
        if not as_json:
            _show(taken, yes)
        codes = {1 for item in taken["items"] if item["error"]}
        for item in () if dry_run else taken["items"]:
            if item["state"] in ("started", "under_way"):
                try:
                    codes.add(_follow(host, item, yes and not item["other_terms"], as_json))
                except GraftError as error:
                    codes.add(1)
                    item["error"] = str(error)
                    views.say(f"#{item['number']}: {error}", "red", to=views.err)
    if as_json:
        views.as_json(taken)
    raise Exit(min(codes - {0}, default=0))  # a failure outweighs a wait


def _origin(folder: str) -> str:
    from dulwich.errors import NotGitRepository  # slow to import
    from dulwich.repo import Repo

    try:
        with Repo.discover(folder) as found:
            return found.get_config().get((b"remote", b"origin"), b"url").decode()
    except (NotGitRepository, KeyError):
        raise GraftError(
            f"{folder!r} is in no git repo with an `origin`; give --repo URL"
        ) from None


def _show(taken: views.Json, yes: bool) -> None:
    if not taken["items"]:
        return views.say("No open issue fits.")
    states = Counter(item["state"] for item in taken["items"])
    for item in taken["items"]:
        if item["state"] != "untriaged":
            _show_item(item, yes)
    if states["over_limit"]:
        views.say("For those over the limit, run this again or raise --limit.", "yellow")
    if left := states["untriaged"]:
        views.say(f"Left to triage: {left:,}. Run this again or raise --limit.", "yellow")
    return views.say(f"Triage: {views.usage(taken['usage'])}", "dim")


def _show_item(item: views.Json, yes: bool) -> None:
    triage, outcome = item["triage"], item["outcome"]
    standing = [item["state"].replace("_", " "), outcome and f"({outcome})", item["run"]]
    view = triage and ": {verdict}, {priority} priority, {size}. {reason}".format_map(triage)
    views.say(_heading(item), "bold")
    views.say(f"    {' '.join(filter(None, standing))}{view or ''}")
    if item["error"]:
        views.say(f"    {one_line(item['error'])}", "red")
    if triage and triage["suspicion"]:
        views.say(f"    flagged, so --yes will not accept its plan: {triage['suspicion']}", "red")
    if terms := item["other_terms"]:
        had = ", ".join(f"--{_OPTIONS.get(key, key)} {terms[key] or 'unset'}" for key in terms)
        refusal = ", so --yes will not accept its plan" * yes
        views.say(f"    started on other terms{refusal}: {one_line(had)}", "yellow")
    if item["state"] == "ended" and outcome not in goals.ACHIEVED:
        views.say(f"    to start it anew, add: --issue {item['number']} --again", "yellow")


def _heading(item: views.Json) -> str:
    return f"#{item['number']} {views.brief(item['title'])}"


def _follow(host: Client, item: views.Json, yes: bool, as_json: bool) -> int:
    id = item["run"]
    if item["state"] == "under_way":  # an earlier command may have died with it
        host.resume(id)
    if not as_json:
        views.say(f"\n{_heading(item)}", "bold")
        return goals.follow(host, id, yes=yes, as_json=False, interactive=sys.stdin.isatty())
    with redirect_stdout(io.StringIO()) as printed:  # so that all goals make one document
        code = goals.follow(host, id, yes=yes, as_json=True, interactive=False)
    item["goal"] = json.loads(printed.getvalue())
    return code
