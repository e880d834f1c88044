"""Commands for the inbox."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import proposals, views
from grafthost.cli.arguments import AsJson, Comment
from grafthost.cli.client import connect
from grafthost.cli.runs import watch
from grafthost.errors import GraftError

Digest = Annotated[str | None, Option(help="Refuse unless the proposal has this digest.")]
app = Typer()


@app.command()
def review(
    id: Annotated[str | None, Argument()] = None,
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
            return (views.as_json if as_json else proposals.approval)(host.get("approvals", id))
        pending = host.get("approvals", status="pending", limit=1000)
        if as_json:
            return views.as_json(pending)
        rows = (
            (each["id"], each["kind"], each["agent"], views.brief(each["summary"]))
            for each in pending["items"]
        )
        views.table(("approval", "kind", "agent", "summary"), rows, "Nothing is waiting.")
        for each in host.get("approvals", status="approved", limit=1000)["items"]:
            if (each["kind"], each["delivery"]) == ("patch", "failed"):
                views.say(
                    f"{each['id']} ({each['agent']}) is approved but not pushed: {each['error']}",
                    "red",
                )
        for each in host.get("repairs", status="working")["items"]:
            views.say(f"{each['id']} ({each['agent']}) is being worked on.")
        for each in host.get("repairs", status="gave_up")["items"]:
            views.say(f"{each['id']} ({each['agent']}) gave up.", "red")
            views.facts(problem=each["failure"]["message"], why=each["note"])
    return None


@app.command()
def approve(
    id: str,
    parked: Annotated[str, Option(help="The parked events to run: all, newest or none.")] = "all",
    comment: Comment = None,
    digest: Digest = None,
    as_json: AsJson = False,
) -> None:
    """Approve a patch, a write or a request. To answer a question, use --comment."""
    _decide("approve", id, comment, digest, as_json, parked)


@app.command()
def reject(
    id: str, comment: Comment = None, digest: Digest = None, as_json: AsJson = False
) -> None:
    """Reject a patch, a write or a request."""
    _decide("reject", id, comment, digest, as_json)


@app.command()
def revise(
    id: str,
    comment: Annotated[str, Option(help="What should change.")],
    digest: Digest = None,
    as_json: AsJson = False,
) -> None:
    """Reject a patch, and have its repair try again."""
    _decide("revise", id, comment, digest, as_json)
    views.say("A new attempt has started.", to=views.err)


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
        if kind == "runs":
            watch(host, retried["id"], as_json)
        if as_json:
            views.as_json(retried)
        else:
            views.say(
                f"Working on {id} again." if kind == "repairs" else proposals.decision(retried)
            )


def _decide(
    verdict: str,
    id: str,
    comment: str | None,
    digest: str | None,
    as_json: bool,
    parked: str = "all",
) -> None:
    with connect() as host:
        # A proposal never changes, so its id names what `graft review` showed.
        digest = digest or host.get("approvals", id)["digest"]
        decided = host.post("approvals", id, verdict, digest=digest, comment=comment, parked=parked)
        return views.as_json(decided) if as_json else views.say(proposals.decision(decided))
