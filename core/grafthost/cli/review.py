"""Commands for the inbox."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from grafthost.cli import goals, proposals, seen_events, views
from grafthost.cli.arguments import AsJson, Comment
from grafthost.cli.connection import Client, connect, is_served
from grafthost.cli.runs import watch
from grafthost.errors import GraftError

Digest = Annotated[str | None, Option(help="Refuse unless the proposal has this digest.")]
Digests = Annotated[
    list[str] | None, Option("--digest", help="Refuse unless it has this digest. One for each id.")
]
Ids = Annotated[list[str], Argument(metavar="ID...")]
_REVISED = "Sent back. A new attempt has started."
app = Typer()


@app.command()
def review(
    id: Annotated[str | None, Argument()] = None,
    agent: Annotated[str | None, Option(help="List only this agent's.")] = None,
    bundle: Annotated[
        Path | None, Option(metavar="FILE", help="Save the patch for git to fetch.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what waits for a person, or show one proposal with its evidence and diff."""
    with connect() as host:
        if bundle:
            bundle.write_bytes(host.download("approvals", id or "", "bundle"))
            fetch = shlex.join(["git", "fetch", str(bundle.resolve()), f"graft/{id}"])
            return views.say(f"In a clone: {fetch} && git checkout FETCH_HEAD")
        if id:
            shown = host.get("approvals", id)
            (views.as_json if as_json else proposals.approval)(shown)
            return seen_events.remember(shown)
        pending = host.get("approvals", agent=agent, status="pending", limit=1000)
        if as_json:
            return views.as_json(pending)
        rows = (
            (each["id"], each["kind"], each["agent"], views.brief(each["summary"]))
            for each in pending["items"]
        )
        views.table(("approval", "kind", "agent", "summary"), rows, "Nothing is waiting.")
        for each in host.get("approvals", agent=agent, status="approved", limit=1000)["items"]:
            if (each["kind"], each["delivery"]) == ("patch", "failed"):
                views.say(
                    f"{each['id']} ({each['agent']}) is approved but not pushed: {each['error']}",
                    "red",
                )
        for each in host.get("repairs", agent=agent, status="working")["items"]:
            views.say(f"{each['id']} ({each['agent']}) is being worked on.")
        for each in host.get("repairs", agent=agent, status="gave_up")["items"]:
            views.say(f"{each['id']} ({each['agent']}) gave up.", "red")
            views.facts(problem=each["failure"]["message"], why=each["note"])
    return None


@app.command()
def approve(
    ids: Ids,
    parked: Annotated[
        Literal["all", "newest", "none"],
        Option(help="Which to run, of the parked events that `graft review` showed."),
    ] = "all",
    always: Annotated[
        bool, Option("--always", help="Also give the standing grant that `graft review` shows.")
    ] = False,
    comment: Comment = None,
    digests: Digests = None,
    as_json: AsJson = False,
) -> None:
    """Approve plans, patches, writes or requests. To answer a question, use --comment."""
    if parked != "all" and len(ids) > 1:
        raise GraftError(f"--parked {parked} goes with one patch at a time")
    dropping = {} if parked == "all" else {"parked": parked, "events": seen_events.recall(ids[0])}
    _decide("approve", ids, digests, as_json, comment=comment, always=always, **dropping)


@app.command()
def reject(
    ids: Ids, comment: Comment = None, digests: Digests = None, as_json: AsJson = False
) -> None:
    """Reject plans, patches, writes or requests."""
    _decide("reject", ids, digests, as_json, comment=comment)


@app.command()
def resolve(
    id: str,
    outcome: Literal["done", "not-done", "abort"],
    digest: Digest = None,
    as_json: AsJson = False,
) -> None:
    """Say what became of an effect that is uncertain, or abort its run."""
    verdict = {"done": "approve", "not-done": "reject", "abort": "abort"}[outcome]
    with connect() as host:
        doubt = host.get("approvals", id)
        if doubt["kind"] != "uncertain":
            raise GraftError(f"{id} is not uncertain, so approve or reject it")
        resolved = host.post("approvals", id, verdict, digest=digest or doubt["digest"])
    return views.as_json(resolved) if as_json else views.say(proposals.decision(resolved))


@app.command()
def revise(
    id: str,
    comment: Annotated[str, Option(help="What should change.")],
    digest: Digest = None,
    as_json: AsJson = False,
) -> None:
    """Send a plan or a patch back, to be made again."""
    _decide("revise", [id], [digest] if digest else None, as_json, comment=comment)


@app.command()
def revert(id: str, as_json: AsJson = False) -> None:
    """Stage the revert of a patch that was published."""
    with connect() as host:
        (views.as_json if as_json else proposals.approval)(host.post("approvals", id, "revert"))


@app.command()
def repair(id: Annotated[str, Argument(metavar="RUN")], as_json: AsJson = False) -> None:
    """Ask for a repair of a run that failed."""
    with connect() as host:
        started = host.post("runs", id, "repair")
        return views.as_json(started) if as_json else views.say(f"Working on {started['id']}.")


@app.command()
def retry(
    id: str,
    repeat_writes: Annotated[
        bool, Option("--repeat-writes", help="Even if the run wrote outside.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Try a run, a repair that gave up, or a failed push again."""
    kind = {"run": "runs", "rep": "repairs", "apr": "approvals"}.get(id.partition("_")[0])
    if kind is None:
        raise GraftError(f"{id!r} is not the id of a run, a repair or an approval")
    with connect() as host:
        retried = host.post(kind, id, "retry", repeat_writes=repeat_writes)
        if kind == "runs" and retried["event"]["source"] == "goal":
            raise Exit(
                goals.follow(host, retried["id"], yes=False, as_json=as_json, interactive=False)
            )
        if kind == "runs":
            watch(host, retried["id"], as_json)
        if as_json:
            views.as_json(retried)
        else:
            views.say(
                f"Working on {id} again." if kind == "repairs" else proposals.decision(retried)
            )


def _decide(
    verdict: str, ids: list[str], digests: list[str] | None, as_json: bool, **choices: object
) -> None:
    if digests and len(digests) != len(ids):
        raise GraftError("give one --digest for each id, in the same order, or none at all")
    with connect() as host:
        # A proposal never changes, so its id names what `graft review` showed.
        digests = digests or [host.get("approvals", id)["digest"] for id in ids]
        if len(ids) == 1:
            decided = host.post("approvals", ids[0], verdict, digest=digests[0], **choices)
            if as_json:
                return views.as_json(decided)
            views.say(_REVISED if verdict == "revise" else proposals.decision(decided))
            return _go_on(host, decided, verdict)
        items = [{"id": id, "digest": digest} for id, digest in zip(ids, digests, strict=True)]
        outcomes = host.post("approvals", verdict, items=items, **choices)
    (views.as_json if as_json else proposals.outcomes)(outcomes)
    raise Exit(any(each["error"] for each in outcomes["items"]))


def _go_on(host: Client, decided: views.Json, verdict: str) -> None:
    """With no host running, this command is the one that carries the goal on."""
    if decided["kind"] != "plan" or decided["status"] == "pending" or verdict == "reject":
        return
    if is_served():
        views.say(f"To follow it: graft do --resume {decided['run']}", "dim", to=views.err)
    else:
        raise Exit(goals.follow(host, decided["run"], yes=False, as_json=False, interactive=False))
