"""Critics of the Python that a patch adds."""

import ast
import json
import subprocess
from collections.abc import Iterator

from ruff import find_ruff_bin

from grafthost.critics.change import Change, Finding, flag

_RULES = {
    "E722": "swallows every exception",
    "BLE001": "swallows every exception",
    "S110": "swallows an exception",
    "S112": "swallows an exception",
    "F821": "uses a name that is not defined",
    "C901": "has a function that is too complex",
}


def lint(change: Change) -> Iterator[Finding]:
    """Ruff's findings that the file did not have before."""
    for path, _ in change.modules():
        known = {(code, text) for code, _, text in _ruff(change.before.read(path))}
        found = {
            f"{path}:{number} {_RULES[code]}": None
            for code, number, text in _ruff(change.after.read(path))
            if (code, text) not in known or (code != "C901" and change.is_added(path, number))
        }
        yield from map(flag, found)


def endless_loops(change: Change) -> Iterator[Finding]:
    for path, module in change.modules():
        for loop in ast.walk(module):
            if (
                isinstance(loop, ast.While)
                and isinstance(loop.test, ast.Constant)
                and loop.test.value
            ):
                exits = (ast.Break, ast.Return, ast.Raise, ast.Yield)
                is_endless = not any(isinstance(node, exits) for node in ast.walk(loop))
                if is_endless and change.is_added(path, loop.lineno, loop.end_lineno):
                    yield flag(f"{path}:{loop.lineno} has a loop with no way out")


def _ruff(source: str) -> list[tuple[str, int, str]]:
    # Neither the repo's settings nor its comments may switch a rule off.
    options = ["--isolated", "--ignore-noqa", "--no-cache", "--output-format=json"]
    typed = "--config=lint.flake8-bandit.check-typed-exception = true"
    command = [find_ruff_bin(), "check", *options, typed, f"--select={','.join(_RULES)}", "-"]
    printed = subprocess.run(
        command, input=source.encode(), capture_output=True, check=False
    ).stdout
    lines = source.split("\n")
    found = [
        (each["code"], each["location"]["row"])
        for each in json.loads(printed)
        if each["code"] in _RULES
    ]
    return [(code, row, lines[row - 1].strip()) for code, row in found]
