"""`graft eval`: runs a repo's evals, or with `repair`, measures Graft itself."""

from collections import Counter
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from grafthost.cli import repair_eval, uploads, views
from grafthost.cli.arguments import AsJson, Entry, Folder, Ref, draft
from grafthost.cli.connection import connect
from grafthost.cli.runs import is_repo
from grafthost.errors import GraftError

_STYLES = {"passed": "green", "failed": "red", "inconclusive": "yellow"}
app = Typer()


@app.command("eval")
def evaluate(
    target: Annotated[
        str,
        Argument(metavar="NAME_OR_PATH_OR_URL", help="Or `repair`, to measure Graft's repairs."),
    ] = ".",
    model: Annotated[
        str | None, Option(metavar="NAME", help="Use this model for every chat call.")
    ] = None,
    recorded: Annotated[
        bool, Option("--recorded", help="Answer from the last live run's journal, at no cost.")
    ] = False,
    against: Annotated[
        str | None, Option(metavar="REF", help="Compare with this branch, tag or commit.")
    ] = None,
    against_model: Annotated[
        str | None, Option(metavar="NAME", help="Compare with this model.")
    ] = None,
    only: Annotated[
        str | None, Option(metavar="PATTERN", help="Only the cases whose name holds this.")
    ] = None,
    ref: Ref = None,
    path: Folder = None,
    entry: Entry = None,
    as_json: AsJson = False,
) -> None:
    """Run a repo's evals with real models. Nothing is written outside."""
    if target == "repair":
        if recorded or against or against_model or ref or path or entry:
            raise GraftError("graft eval repair takes only --model, --only and --json")
        repair_eval.measure(model, only or "", as_json)
    terms = {
        "model": model,
        "recorded": recorded,
        "only": only or None,
        "against": against,
        "against_model": against_model,
    }
    with connect() as host:
        if is_repo(host, target):
            report = uploads.evaluate_repo(host, draft(target, ref, path, entry), terms)
        elif path or entry:
            raise GraftError("--path and --entry are for a folder or a URL, not a registered agent")
        else:
            report = host.post("agents", target, "evals", ref=ref, **terms)
    (views.as_json if as_json else _show)(report)
    raise Exit(0 if report["outcome"] == "passed" else 1)


def _show(report: views.Json) -> None:
    if report["problem"]:
        return views.say(report["problem"], "red")
    if baseline := report["baseline"]:
        _show_one(baseline, "baseline")
        views.say("")
    _show_one(report, "tried")
    if baseline:
        views.say("")
        changes = {name: "\n".join(report[name]) for name in ("regressions", "improvements")}
        views.facts(**{name: names or "none" for name, names in changes.items()})
    return None


def _show_one(report: views.Json, side: str) -> None:
    for case in report["cases"]:
        views.say(f"{case['outcome']:12}  ", _STYLES[case["outcome"]], end="")
        views.say(case["name"] + " (dropped since the last good commit)" * case["is_dropped"])
        if case["outcome"] != "passed":
            inspect = [f"graft inspect {case['run']}"] if case["run"] else []
            for line in "\n".join([*case["reasons"], *inspect]).splitlines():
                views.say(f"{'':14}{line}", "dim")
    counts = Counter(case["outcome"] for case in report["cases"])
    how = "recorded" if report["is_recorded"] else "live"
    views.facts(
        **{side: ", ".join(filter(None, [views.short(report["commit"]), report["model"], how]))},
        result=", ".join(f"{counts[each]} {each}" for each in _STYLES if counts[each]),
        usage=views.usage(report["usage"]),
        digest=report["digest"],
    )
