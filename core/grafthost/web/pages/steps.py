"""A journal as a timeline, alone or beside another."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest
from math import inf
from pathlib import PurePosixPath
from typing import Any

from grafthost.common.stages import Lap, Stopwatch
from grafthost.door.run_visit import HOST_KEYS
from grafthost.ledger.tables import Call
from grafthost.web import shapes
from grafthost.web.approval_shapes import Approval

_NAMES = ("model", "summary", "name", "url", "key", "thread")  # the first that a call has names it
STAGES = {
    "queue": "Wait for its turn",
    "fetch": "Fetch the commit",
    "build": "Build its environment",
    "load": "Load it in a sandbox",
}
NOTABLE_SECONDS = 0.1


@dataclass
class Step:
    kind: str
    title: str
    start: datetime
    seconds: float | None  # None while it goes on
    link: str | None = None
    number: int | None = None  # in the journal, as `fork` counts
    call: Call | None = None
    answer: Any = None
    tools: list[dict[str, Any]] = field(default_factory=list)  # that a model asked for
    left: float = 0  # this and `width` place its bar, in percent
    width: float = 0

    @property
    def end(self) -> datetime:
        return self.start + timedelta(seconds=self.seconds or 0)


def of_calls(calls: Iterable[Call]) -> list[Step]:
    """Of what a goal keeps there for itself, only the host's checks are worth a line."""
    steps = [of_call(call, number) for number, call in enumerate(calls, 1)]
    for before, step in pairwise(steps):
        if step.kind == "check":  # which is journalled when it ends, and begins with no delay
            step.start, step.seconds = before.end, max((step.start - before.end).total_seconds(), 0)
    return [
        each for each in steps if not (each.kind == "once" and each.title.startswith(HOST_KEYS))
    ]


def of_call(call: Call, number: int | None = None) -> Step:
    known = (call.request if isinstance(call.request, dict) else {}) | (call.route or {})
    title = next((str(known[name]) for name in _NAMES if known.get(name)), "")
    layers = (call.route or {}).get("prompt") or ()
    if role := next((each for each in layers if each["layer"] == "role"), None):
        title = f"{title}, as the {PurePosixPath(role['file']).stem}"
    step = Step(call.kind, title, call.created_at, call.seconds, None, number, call, call.response)
    if call.kind == "model" and (choices := (call.response or {}).get("choices")):
        message = choices[0]["message"]
        step.answer = message.get("content")
        step.tools = [each.get("function") or each for each in message.get("tool_calls") or ()]
    elif call.kind == "plan":
        step.title = "Put the plan to a reviewer"
    elif call.kind == "step" and known.get("run"):
        step.title, step.link = known["name"], f"/runs/{known['run']}"
    elif call.kind == "once" and title.startswith(f"{HOST_KEYS}proof") and call.response:
        step.kind, step.answer = "check", call.response["value"]
        step.title = "It did not pass" if step.answer["objections"] else "The host saw it pass"
    return step


def of_stages(laps: Iterable[Lap]) -> list[Step]:
    return [
        Step(stage, STAGES[stage], datetime.fromtimestamp(began, UTC), seconds)
        for stage, began, seconds in laps
    ]


def of_stopwatch(watch: Stopwatch | None) -> list[Step]:
    """Of a stopwatch that is running."""
    steps = of_stages(watch.laps() if watch else ())
    for last in steps[-1:]:
        last.seconds = None
    return steps


def of_run(
    run: shapes.Run,
    stages: Sequence[Step],
    calls: Iterable[Call],
    waits: Iterable[Approval],
    ends: Mapping[str, datetime | None],
) -> list[Step]:
    """`ends` says when its graph's steps ended, as a call is timed only since its last wait."""
    its_turn = stages[0].start if stages else run.started_at
    queue = Step("queue", STAGES["queue"], run.created_at, _span(run.created_at, its_turn))
    # A run starts again after each wait, and mostly finds its worker ready.
    notable = [
        each
        for each in stages
        if each.start <= (run.started_at or each.start) or (each.seconds or inf) > NOTABLE_SECONDS
    ]
    waiting = [
        Step(
            "wait",
            f"{each.status.capitalize()}: {each.summary}",
            each.created_at,
            _span(each.created_at, each.decided_at),
            f"/inbox/{each.id}",
        )
        for each in waits
    ]
    steps = [queue, *notable, *of_calls(calls), *waiting]
    for step in steps:
        if step.kind == "step":
            step.seconds = _span(step.start, ends.get(step.title))
        if step.seconds is None:  # as for a request that nobody decided: it ends with its run
            step.seconds = _span(step.start, run.finished_at)
    return timeline(steps)


def timeline(steps: list[Step]) -> list[Step]:
    if not steps:
        return []
    first = min(step.start for step in steps)
    whole = (max(step.end for step in steps) - first).total_seconds() or 1
    for step in steps:
        step.width = max(100 * (step.seconds or 0) / whole, 1)
        step.left = min(100 * (step.start - first).total_seconds() / whole, 100 - step.width)
    return sorted(steps, key=lambda step: (step.kind != "queue", step.start))


def side_by_side(
    first: list[Step], second: list[Step]
) -> Iterator[tuple[bool, Step | None, Step | None]]:
    """Pairs of steps, and whether they asked and were answered the same."""
    matcher = SequenceMatcher(None, _essences(first), _essences(second), autojunk=False)
    for tag, a, b, c, d in matcher.get_opcodes():
        for old, new in zip_longest(first[a:b], second[c:d]):
            yield tag == "equal", old, new


def _essences(steps: list[Step]) -> list[str]:
    return [
        json.dumps([step.kind, step.call.request, step.call.error, step.answer, step.tools])
        for step in steps
        if step.call
    ]


def _span(start: datetime, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if end else None
