"""How a run looks in a terminal, alone or beside another."""

import json
import sys
from collections.abc import Iterator
from difflib import SequenceMatcher

from grafthost.cli import progress
from grafthost.cli.views import Json, brief, err, facts, say, short, usage
from grafthost.common.text import as_text


def result(run: Json) -> None:
    """The output alone on standard output, and everything else on standard error."""
    if run["fallback"]:
        say(
            f"Served by {short(run['commit'])}, the last good commit: {run['fallback']}",
            "yellow",
            to=err,
        )
    for remark in (*run["notes"], *run["refusals"]):
        if remark != run["error"]:
            say(remark, "yellow", to=err)
    if run["status"] in ("waiting", "uncertain"):
        say(f"{run['id']} is {run['status']}.", "yellow", to=err)
    elif run["status"] != "succeeded":
        if run["log"]:
            say(run["log"].rstrip(), "dim", to=err)
        say(f"{run['id']} {run['status']}: {run['error']}", "red", to=err)
    elif not sys.stdout.isatty():
        print(as_text(run["output"]))
    elif as_text(run["output"]) != run["emitted"]:
        say(as_text(run["output"]))


def run(run: Json) -> None:
    calls = enumerate(run["calls"], 1)
    steps = (f"{number}. {_call(call)}" for number, call in calls if not _is_bookkeeping(call))
    graph = (
        f"{progress.describe(path, step)}  {step['run'] or ''}".rstrip()
        for path, step in progress.walk(run["steps"])
    )
    facts(
        run=run["id"], **_facts(run), graph="\n".join(graph), steps="\n".join(steps), log=run["log"]
    )


def compare(first: Json, second: Json) -> None:
    """What the two have in common is dim."""
    say(f"- {first['id']}", "red")
    say(f"+ {second['id']}", "green")
    was, now = _facts(first), _facts(second)
    for name in was:
        _contrast(*([f"{name}: {each[name]}"] if each[name] else [] for each in (was, now)))
    before, after = (
        [json.dumps([call["kind"], call["request"], _answer(call)]) for call in each["calls"]]
        for each in (first, second)
    )
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        old, new = _steps(first, a, b), _steps(second, c, d)
        _contrast(old, old if tag == "equal" else new)


def _is_bookkeeping(call: Json) -> bool:
    """What the host keeps for itself while it conducts a goal or a workflow."""
    return call["kind"] == "once" and str(call["request"].get("key")).startswith("graft: ")


def _contrast(old: list[str], new: list[str]) -> None:
    sides = [(" ", "dim", old)] if old == new else [("-", "red", old), ("+", "green", new)]
    for sign, style, texts in sides:
        for line in "\n".join(texts).splitlines():
            say(f"{sign} {line}", style)


def _steps(run: Json, start: int, end: int) -> list[str]:
    calls = enumerate(run["calls"][start:end], start + 1)
    return [f"{number}. {_call(call)}\n   {brief(_answer(call))}" for number, call in calls]


def _answer(call: Json) -> str:
    response = call["response"]
    if response and call["kind"] == "model":
        message = response["choices"][0]["message"]
        response = message["content"] or [each["function"] for each in message["tool_calls"] or ()]
    elif response and call["kind"] == "http":
        response = f"{response['status']} {response['body']}"
    return call["error"] or json.dumps(response, ensure_ascii=False)


def _facts(run: Json) -> Json:
    pins, event = (run["release"] or {}).get("pins", []), run["event"]
    return {
        "status": run["status"],
        "agent": run["agent"],
        "step": run["step"] and f"{run['step']}, of {run['parent_id']}",
        "fork_of": run.get("forked_from"),
        "event": f"{event['source']} {event['type']}: {brief(event['text'])}",
        "commits": "\n".join(f"{short(pin['commit'])} {pin['source']['url']}" for pin in pins),
        "fallback": run["fallback"],
        "output": run["status"] == "succeeded" and as_text(run["output"]),
        "error": run["error"],
        "suspect": run.get("suspicion"),
        "refused": "\n".join(run["refusals"]),
        "notes": "\n".join(run["notes"]),
        "usage": run["usage"] and usage(run["usage"]),
    }


def _call(call: Json) -> str:
    route, request = call["route"] or {}, call["request"]
    what = route.get("model") or route.get("run") or request.get("url") or request.get("summary")
    if route.get("requested", what) != what:
        what = f"{what} for {route['requested']}"
    outcome = call["error"] or call["effect"] or (usage(call["usage"]) if call["usage"] else "")
    name = f"{call['kind']} {brief(what or request.get('key'))}".rstrip()
    if not call["epoch"]:
        return f"{name}, as in the run that it was forked from"
    line = f"{name}, {call['seconds']:.2f} s: {outcome}".removesuffix(": ")
    return "\n   ".join([line, *_choices(call), *_guards(call["guards"] or {})])


def _choices(call: Json) -> Iterator[str]:
    route, parts = call["route"] or {}, (call["guards"] or {}).get("parts", ())
    if "chosen_by" in route:
        yield f"chosen by: {route['chosen_by']}"
    for each in route.get("prompt", ()):
        yield f"{each['layer']} prompt: {each['digest'][:8]} {each['file'] or ''}".rstrip()
    if parts and "prompt" not in route:
        shown = [f"{each['part']} {each['digest'][:8]}" for each in parts]
        shown[3:-3] = [f"{len(shown) - 6} more"] if len(shown) > 7 else shown[3:-3]
        yield f"prompt: {', '.join(shown)}"


def _guards(report: Json) -> Iterator[str]:
    for name, verb in (("masked", "masked"), ("observed", "would mask")):
        if counts := report.get(name):
            yield f"{verb} {', '.join(f'{counts[kind]} {kind}' for kind in sorted(counts))}"
    for each in report.get("injection", ()):
        yield f"messages[{each['message']}] scores {each['score']}: {', '.join(each['signs'])}"
    for fault in report.get("rejected", ()):
        yield f"rejected an answer: {brief(fault)}"
