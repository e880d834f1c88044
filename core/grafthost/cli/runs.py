"""Commands for starting runs and looking at them."""

import os
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Exit, Option, Typer

from grafthost.cli import proposals, run_views, uploads, views
from grafthost.cli.arguments import AsJson, Entry, Folder, Ref, draft, is_url
from grafthost.cli.connection import connect
from grafthost.cli.progress import Onlooker
from grafthost.client import Client
from grafthost.errors import GraftError

EXIT_CODES = {"succeeded": 0, "parked": 3, "waiting": 3, "uncertain": 3}
RunId = Annotated[str, Argument(metavar="RUN")]
app = Typer()


@app.command()
def run(
    target: Annotated[str, Argument(metavar="NAME_OR_PATH_OR_URL")],
    text: Annotated[str, Argument(help="The event's text.")] = "",
    payload: Annotated[str | None, Option(metavar="JSON", help="The event's payload.")] = None,
    thread: Annotated[
        str | None, Option(help="The conversation that the event belongs to.")
    ] = None,
    ref: Ref = None,
    path: Folder = None,
    entry: Entry = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent once. A folder runs as it is now, committed or not."""
    event = {
        "text": text,
        "payload": None if payload is None else _parse(payload),
        "thread": thread,
    }
    with connect() as host:
        if is_repo(host, target):
            started = uploads.try_repo(host, draft(target, ref, path, entry), event)
        elif ref or path or entry:
            raise GraftError(
                "--ref, --path and --entry are for a folder or a URL, not a registered agent"
            )
        else:
            started = host.post("agents", target, "runs", **event)
            if host.get("agents", target).get("is_paused"):
                views.say(
                    f"{started['id']} waits for: graft resume {target}", "yellow", to=views.err
                )
                raise Exit(EXIT_CODES["waiting"])
        watch(host, started["id"], as_json)


@app.command()
def runs(
    agent: Annotated[str | None, Option(help="Only this agent's.")] = None,
    status: Annotated[str | None, Option(help="Only those with this status.")] = None,
    steps: Annotated[bool, Option("--steps", help="Also goals' and workflows' steps.")] = False,
    limit: int = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    with connect() as host:
        page = host.get("runs", agent=agent, status=status, steps=steps or None, limit=limit)
    if as_json:
        return views.as_json(page)
    rows = (
        (
            each["id"],
            each["agent"],
            each["status"],
            views.short(each["commit"]),
            views.brief(_note(each)),
        )
        for each in page["items"]
    )
    return views.table(("run", "agent", "status", "commit", "note"), rows, "No runs.")


@app.command()
def inspect(
    id: RunId,
    other: Annotated[
        str | None, Argument(metavar="[OTHER]", help="A run to compare it with.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's commits, result, steps and log, or how two runs differ."""
    with connect() as host:
        shown = [
            host.get("runs", each)
            | {"calls": host.get("runs", each, "calls")["items"]}
            | {"steps": host.progress(each)["steps"]}
            for each in filter(None, (id, other))
        ]
    if as_json:
        return views.as_json(shown if other else shown[0])
    return run_views.compare(*shown) if other else run_views.run(shown[0])


@app.command()
def fork(
    id: RunId,
    step: Annotated[
        int, Option(min=1, help="The first step to do anew, as `graft inspect` numbers them.")
    ] = 1,
    ref: Annotated[str | None, Option(help="Another commit, tag or branch.")] = None,
    model: Annotated[str | None, Option(help="Another model, for all its calls.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a run's event again from one of its steps. Each write then needs approval."""
    with connect() as host:
        forked = host.post("runs", id, "fork", step=step, ref=ref, model=model)["id"]
        if not as_json:
            views.say(f"To compare: graft inspect {id} {forked}", "dim", to=views.err)
        watch(host, forked, as_json)


@app.command()
def abort(id: RunId, as_json: AsJson = False) -> None:
    """Stop a run that is queued, running or parked."""
    with connect() as host:
        aborted = host.post("runs", id, "abort")
    return views.as_json(aborted) if as_json else views.say(f"Aborted {id}.")


def watch(host: Client, id: str, as_json: bool) -> NoReturn:
    progress = Onlooker(host, id, is_quiet=as_json).until_settled()
    run = host.get("runs", id)
    if as_json:
        views.as_json(run | progress if progress["steps"] else run)
    else:
        run_views.result(run)
        proposals.requests([host.get("approvals", each) for each in progress["awaits"]])
    raise Exit(EXIT_CODES.get(run["status"], 1))


def is_repo(host: Client, target: str) -> bool:
    """A bare word names a registered agent before it names a folder."""
    if "/" in target or os.sep in target or target.startswith((".", "~")) or is_url(target):
        return True
    return Path(target).is_dir() and all(
        each["name"] != target for each in host.get("agents")["items"]
    )


def _note(run: views.Json) -> str:
    """A goal's runs all have its repo for their agent, so its words tell them apart."""
    what = run["event"]["text"][:40] if run["event"]["source"] == "goal" else run["step"]
    return ": ".join(filter(None, (what, run["error"] or run["fallback"])))


def _parse(payload: str) -> Any:
    from grafthost.common.formats import parse_json

    return parse_json(os.fsencode(payload), "--payload")
