"""`graft do`: hands a goal to the host, and stays with it."""

import math
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from grafthost.cli import asking, goal_views, proposals, views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.cli.progress import Onlooker
from grafthost.client import Approval, Client, Progress
from grafthost.errors import GraftError

ACHIEVED = ("proposed", "designed", "planned", "done")
ENDED = ("succeeded", "failed", "aborted")
Repo = Annotated[
    str | None, Option(metavar="PATH_OR_URL", help="By default, the current folder's repo.")
]
Check = Annotated[str | None, Option(metavar="COMMAND", help="What the whole change must pass.")]
Yes = Annotated[bool, Option("--yes", help="Accept the plan, though never the result.")]
Budget = Annotated[float | None, Option(metavar="DOLLARS", help="The most that it may spend.")]
Model = Annotated[str | None, Option(metavar="NAME", help="The model that does the tasks.")]
Worker = Annotated[
    str | None, Option(metavar="NAME", help="The agent or coding agent that does the tasks.")
]
app = Typer()


@app.command()
def do(
    goal: Annotated[
        str | None, Argument(help="A sentence, a design document, or a folder of task files.")
    ] = None,
    repo: Repo = None,
    check: Check = None,
    yes: Yes = False,
    ref: Annotated[str | None, Option(help="The branch to start from.")] = None,
    path: Annotated[str | None, Option(help="The project's folder inside the repo.")] = None,
    interview: Annotated[
        bool, Option("--interview", help="Answer a few questions first, for a design.")
    ] = False,
    stop_after: Annotated[Literal["design", "plan"] | None, Option(help="Go no further.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the design and plan here, to be edited.")
    ] = None,
    budget: Budget = None,
    model: Model = None,
    worker: Worker = None,
    resume: Annotated[str | None, Option(metavar="RUN", help="Go on with this goal.")] = None,
    as_json: AsJson = False,
) -> None:
    """Plan a goal, carry it out, and stage the change for review."""
    terms = {
        "check": check,
        "interview": interview or None,
        "stop_after": stop_after,
        "dollars": budget,
        "model": model,
        "worker": worker,
    }
    if resume and any(each is not None for each in (goal, repo, ref, path, *terms.values())):
        raise GraftError("--resume goes on with a goal as it is; it takes --yes, --out and --json")
    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise GraftError(f"{out} is not an empty folder; give --out a new one")
    if budget is not None and not 0 < budget < math.inf:
        raise GraftError("--budget must be a number of dollars above 0")
    new = None if resume else prepare(goal or "", repo, ref, path, **terms)
    with connect() as host:
        id = host.start_goal(**new)["id"] if new else _take_up(host, resume or "")
        interactive = sys.stdin.isatty() and not as_json
        raise Exit(follow(host, id, yes=yes, as_json=as_json, interactive=interactive, out=out))


def prepare(
    goal: str, repo: str | None, ref: str | None = None, path: str | None = None, **terms: Any
) -> views.Json:
    """What a person typed, as the arguments of `Client.start_goal`."""
    from grafthost.cli import checkouts, goal_files  # dulwich, pydantic and YAML

    given = {name: value for name, value in terms.items() if value is not None}
    return goal_files.read(goal) | given | {"repo": checkouts.locate(repo, ref) | {"path": path}}


def follow(
    host: Client,
    run_id: str,
    *,
    yes: bool,
    as_json: bool,
    interactive: bool,
    out: Path | None = None,
) -> int:
    """Stay with a goal until it ends, or waits for what is not decided here. Gives an exit code."""
    onlooker = Onlooker(host, run_id, is_quiet=as_json)
    while True:
        progress = onlooker.until_settled()
        requests = [host.get("approvals", id) for id in progress["awaits"]]
        if not any(_attend(host, each, yes, as_json, interactive) for each in requests):
            break
    _report(host, progress, requests, as_json, out)
    return 0 if progress["outcome"] in ACHIEVED else 1 if progress["status"] in ENDED else 3


def is_undisputed_plan(request: Approval) -> bool:
    """Only such a plan is ever accepted unread."""
    return request["kind"] == "plan" and not (request.get("objections") or request.get("suspicion"))


def _take_up(host: Client, id: str) -> str:
    run = host.get("runs", id)
    if run["event"]["source"] != "goal":
        raise GraftError(f"{id} is not a goal; `graft inspect {id}` shows what it is")
    if run["status"] not in ENDED:
        host.resume(id)
    return id


def _attend(host: Client, request: Approval, yes: bool, as_json: bool, interactive: bool) -> bool:
    """Whether it has been decided."""
    is_accepted = yes and is_undisputed_plan(request)
    if interactive and not is_accepted:
        try:
            return asking.ask(host, request)
        except EOFError:
            return False
        except KeyboardInterrupt:
            views.say(f"\nThe goal still waits: graft review {request['id']}", to=views.err)
            raise
    if request["kind"] == "plan" and not as_json:
        proposals.approval(dict(request))
    return is_accepted and asking.decide(host, request, "approve")


def _report(
    host: Client, progress: Progress, requests: list[Approval], as_json: bool, out: Path | None
) -> None:
    id, outcome = progress["id"], progress["outcome"] or progress["status"]
    run = host.get("runs", id)
    output = run["output"] or {}
    is_written = out is not None and _write(out, run, requests)
    if as_json:
        return views.as_json(run | progress)
    patch = host.get("approvals", output["approval"]) if output.get("approval") else None
    if patch:
        next = [f"graft review {patch['id']}"]
    elif outcome in ("designed", "planned"):
        goal_views.drafts(output)
        next = [] if is_written else [f"graft do --resume {id} --out DIR"]
        next.append(_carry_on(str(out if is_written else "DIR"), run))
    elif progress["status"] in ENDED:
        next = [f"graft inspect {id}"]
    else:
        next = [line for each in requests for line in goal_views.commands_for(each)]
        next.append(f"graft do --resume {id}")
    return goal_views.summary(run, outcome, patch, requests, next)


def _write(out: Path, run: views.Json, requests: list[Approval]) -> bool:
    from grafthost.cli import goal_files

    output = run["output"] or {}
    drafted = {"design": output.get("design"), **(output.get("plan") or {})}
    drafted |= next((each for each in requests if each["kind"] == "plan"), {})
    if not (drafted["design"] or drafted.get("tasks")):
        views.say(f"There is no design or plan yet to write to {out}.", "yellow", to=views.err)
        return False
    given = [each["text"] for each in run["event"]["payload"]["documents"]]
    design = "\n\n".join([*given, drafted["design"]])
    check, tasks = run["event"]["payload"]["check"], drafted.get("tasks", [])
    goal_files.write(out, run["event"]["text"], design, check, tasks)
    views.say(f"Wrote {out}. Edit its files as you like.", to=views.err)
    return True


def _carry_on(folder: str, run: views.Json) -> str:
    """The command that does the goal in that folder, on the terms of this run."""
    source, asked = run["release"]["pins"][0]["source"], run["event"]["payload"]
    options = {
        "repo": source["url"],
        "path": source["path"],
        "budget": asked["dollars"],
        **{name: asked[name] for name in ("ref", "model", "worker")},
    }
    words = [word for name, value in options.items() if value for word in (f"--{name}", str(value))]
    return shlex.join(["graft", "do", folder, *words])
