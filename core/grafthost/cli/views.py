"""How things look in a terminal. All text from outside is shown as text."""

import json
import logging
import shlex
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from grafthost.common.text import clipped
from grafthost.common.text import harmless as harmless

if TYPE_CHECKING:
    from rich.console import Console

Json = dict[str, Any]


class Stream:
    def __init__(self, *, stderr: bool) -> None:
        self._stderr = stderr

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console  # which `graft --help` does without

        console = Console(
            highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=self._stderr
        )
        if not console.is_terminal:
            console.width = 10_000  # so that a table's row is one line for grep
        return console


out, err = Stream(stderr=False), Stream(stderr=True)


def say(text: object, style: str = "", *, to: Stream = out, end: str = "\n") -> None:
    to.console.print(harmless(text), style=style, end=end)


def as_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], when_empty: str) -> None:
    from rich.table import Table
    from rich.text import Text

    grid = Table(*columns, box=None, pad_edge=False)
    grid.columns[0].no_wrap = True  # it is there to be copied
    for row in rows:
        grid.add_row(*(Text(harmless("" if cell is None else cell)) for cell in row))
    if grid.rows:
        out.console.print(grid, soft_wrap=False)
    else:
        say(when_empty)


def facts(**named: object) -> None:
    width = max(map(len, named)) + 2
    for name, value in named.items():
        if value:
            say(name.replace("_", " ").ljust(width), "bold", end="")
            say(str(value).strip().replace("\n", "\n" + " " * width))


def short(commit: str | None) -> str:
    return (commit or "")[:10]


def brief(text: str | None) -> str:
    return clipped(" ".join((text or "").split()), 100)


def usage(used: Json) -> str:
    if not used["calls"]:
        return "no model calls"
    tokens = (
        f"{used['input_tokens']} tokens in, {used['output_tokens']} out ({used['tokens_source']})"
    )
    return ", ".join(
        [
            "tokens unknown" if used["input_tokens"] is None else tokens,
            "cost unknown"
            if used["cost_usd"] is None
            else f"${used['cost_usd']:.6f} ({used['cost_source']})",
        ]
    )


def agent(agent: Json) -> None:
    granted = agent["grants"]
    hosts = (
        f"{name} ({'writes freely' if each['write'] else 'writes need approval'})"
        for name, each in granted["hosts"].items()
    )
    facts(
        agent=agent["name"],
        repo=f"{agent['url']} {short(agent['head'])}",
        problem=agent["problem"],
        repairs="why_no_push" in agent
        and (
            f"cannot be pushed: {agent['why_no_push']}" if agent["why_no_push"] else "can be pushed"
        ),
        schedules="\n".join(f"{each['cron']} ({each['timezone']})" for each in agent["schedules"]),
        hosts="\n".join(hosts),
        secrets="\n".join(
            f"{name} for {', '.join(each['hosts'] + ['the sandbox itself'] * each['real'])}"
            for name, each in granted["secrets"].items()
        ),
        always_allowed="\n".join(granted["allowed"]),
        tunnels="\n".join(f"{name} to {each['to']}" for name, each in granted["tunnels"].items()),
        variables="\n".join(f"{name}={value}" for name, value in granted["variables"].items()),
        may_call=", ".join(granted["agents"]),
        lacks="\n".join(agent["lacks"]),
        expects="\n".join(
            shlex.join(
                [
                    "graft",
                    "hook",
                    "add",
                    agent["name"],
                    "--source",
                    each["source"],
                    "--event",
                    each["event_type"],
                ]
            )
            for each in agent["webhooks"]
        ),
        notes="\n".join(agent["notes"]),
    )


def check(checked: Json) -> None:
    if failure := checked["failure"]:
        if failure["traceback"]:
            say(failure["traceback"].rstrip(), "dim")
        say(f"It does not load: {failure['message']}", "red")
        return
    tests = checked["tests"]
    for note in checked["notes"]:
        say(note, "yellow")
    if not tests["ok"]:
        say(tests["log"].rstrip(), "dim")
    say(f"It loads. Tests: {tests['summary']}.", "green" if checked["ok"] else "red")


def log_to_stderr(level: int, pattern: str) -> None:
    class Harmless(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return harmless(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Harmless(pattern))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("grafthost").setLevel(level)
