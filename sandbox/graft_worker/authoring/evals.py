"""Evals: events, and what an agent should make of them, declared in `evals/*.toml`.

A host reads and matches them with this module too, so it imports neither pytest nor repo code.
"""

import difflib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graft_worker.authoring.record import Json, Run, ToolCall, as_text

if TYPE_CHECKING:
    from graft_worker.authoring.agent import AgentUnderTest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest brings it

NONE = "there are no evals: add a [[case]] to a file evals/NAME.toml"
_STATUSES = ("succeeded", "waiting")
# The type of each key. A list of one shape is a list of such values, and a tuple is a choice.
_CALL = {"tool": str, "arguments": dict}
_EVENT = {"text": str, "payload": object, "thread": str, "source": str, "type": str}
_PLAYED = {
    "script": [(str, _CALL, [_CALL])],
    "approvals": [bool],
    "answers": [str],
    "lessons": [str],
    "http": dict,
    "agents": dict,
    "mcp": dict,
}
_EXPECT = {
    "status": str,
    "output": object,
    "contains": [str],
    "tools": [(str, _CALL | {"result": str})],
    "judge": str,
}
_FILE = {"case": [{"name": str, **_EVENT, **_PLAYED, "expect": _EXPECT}]}
_KINDS: dict[Any, str] = {str: "text", bool: "true or false", list: "a list", dict: "a table"}


@dataclass(frozen=True)
class Eval:
    name: str
    given: Json
    expect: Json

    def check(self, agent: "AgentUnderTest") -> None:
        """Run it against the scripted model, which cannot be a judge."""
        __tracebackhide__ = True
        given = {name: each for name, each in self.given.items() if name not in ("agents", "mcp")}
        outputs = self.given.get("agents")
        door = {"call_agent": lambda request: outputs[request["name"]]} if outputs else None
        if misses := self.misses(agent.run(**given, door=door)):
            raise AssertionError("; ".join(misses))

    def misses(self, run: Run) -> list[str]:
        """How a run falls short, whichever model served it."""
        if run.status != (status := self.expect.get("status", "succeeded")):
            return [f"the run's status is {run.status}, not {status}"]
        misses = []
        if run.output != (output := self.expect.get("output", run.output)):
            misses.append(f"the output is {run.output!r}, not {output!r}")
        text = as_text(run.output)
        for words in self.expect.get("contains", []):
            if words.casefold() not in text.casefold():
                misses.append(f"the output {text!r} lacks {words!r}")
        calls = iter(run.tool_calls)  # shared, so that order counts
        for wanted in self.expect.get("tools", []):
            if not any(_fits(call, wanted) for call in calls):
                misses.append(f"no call in its place fits {wanted!r}; there were {run.tool_calls}")
                break
        return misses


def files(root: Path) -> list[Path]:
    """Without the hidden files that editors and macOS leave beside them."""
    return [file for file in sorted((root / "evals").glob("[!.]*.toml")) if file.is_file()]


def read(file: Path) -> list[Eval]:
    return parse(file.read_text("utf-8-sig"), file)


def parse(text: str, file: Path) -> list[Eval]:
    """Raises `ValueError`, with a message that names the file and the key."""
    try:
        # Through JSON, which makes text of TOML's dates.
        document = json.loads(json.dumps(tomllib.loads(text), default=str, allow_nan=False))
        _check(document, _FILE, "")
        return [_eval(case, number) for number, case in enumerate(document.get("case", []), 1)]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file.parent.name}/{file.name}: {error}") from None


def _eval(case: Json, number: int) -> Eval:
    name = case.pop("name", f"case {number}")
    if not (expect := case.pop("expect", None)):
        raise ValueError(f"{name} expects nothing; give it one of expect.{{{', '.join(_EXPECT)}}}")
    if expect.get("status", _STATUSES[0]) not in _STATUSES:
        raise ValueError(f"the expect.status of {name} must be {' or '.join(_STATUSES)}")
    if not expect.get("judge", "absent").strip():
        raise ValueError(f"the expect.judge of {name} is empty; say what the answer must be like")
    return Eval(name, case, expect)


def _fits(call: ToolCall, wanted: str | Json) -> bool:
    """A call that failed does not count, unless the eval says what it should have given."""
    wanted = {"tool": wanted} if isinstance(wanted, str) else wanted
    result = call.result or ""
    return (
        call.tool == wanted["tool"]
        and wanted.get("arguments", {}).items() <= call.arguments.items()
        and (wanted["result"] in result if "result" in wanted else not result.startswith("Error: "))
    )


def _check(value: Any, shape: Any, where: str) -> None:
    choices = shape if isinstance(shape, tuple) else (shape,)
    kinds = {each if isinstance(each, type) else type(each): each for each in choices}
    shape = next((each for kind, each in kinds.items() if isinstance(value, kind)), None)
    if shape is None:
        raise ValueError(f"{where} must be {' or '.join(_KINDS[kind] for kind in kinds)}")
    if isinstance(shape, list):
        for number, each in enumerate(value, 1):
            _check(each, shape[0], f"{where}[{number}]")
    elif isinstance(shape, dict):
        for key, each in value.items():
            path = f"{where}.{key}".lstrip(".")
            if key not in shape:
                (nearest,) = difflib.get_close_matches(key, shape, 1, 0)
                raise ValueError(f"unknown key {path!r}; did you mean {nearest!r}?")
            _check(each, shape[key], path)
        if "tool" in shape and "tool" not in value:
            raise ValueError(f"{where} must name a tool")
