"""Rules on a coding assistant's tool call, by the operator's rules and the guards."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from grafthost.common.scores import INJECTION, score_of
from grafthost.guards import texts
from grafthost.guards.panel import NONE_KNOWN, Depth, Panel
from grafthost.settings.assistants import RULE, AssistantRules, Decision
from grafthost.settings.guards import GuardPolicy

MAX_TARGET = 100_000
_STRICTEST_FIRST = ("deny", "ask", "allow", "abstain")
_PATHS = ("file_path", "notebook_path", "path")
_BETWEEN_COMMANDS = re.compile(r"[;&|\n\r()`]")
_EXPANDS_OR_REDIRECTS = re.compile(r"[$`<>]")


class Ruling(BaseModel):
    decision: Decision
    reason: str


class ToolCall(BaseModel):
    """Claude Code's input to a PreToolUse hook, which has more fields than these."""

    tool_name: str = Field(min_length=1, max_length=500)
    tool_input: dict[str, Any]
    session_id: str = Field("", max_length=500)
    cwd: str = Field("", max_length=4096)

    @cached_property
    def target(self) -> str:
        """What a rule's pattern is matched with."""
        for name in ("command", "url", *_PATHS):
            if isinstance(given := self.tool_input.get(name), str):
                return _absolute(given, self.cwd) if name in _PATHS else given
        return ""

    @cached_property
    def parts(self) -> list[str]:
        """Each command of a shell's line. Quotes are not understood, which errs towards more."""
        if "command" not in self.tool_input:
            return [self.target]
        commands = (" ".join(each.split()) for each in _BETWEEN_COMMANDS.split(self.target))
        return list(dict.fromkeys(filter(None, commands))) or [""]

    def matches(self, rule: str, part: str) -> bool:
        tool, target = _parsed(rule)
        return fnmatchcase(self.tool_name, tool) and fnmatchcase(part, target or "*")

    def is_allowed_by(self, rules: list[str]) -> bool:
        """A pattern vouches only for what it can see: every command, and nothing expanded."""
        if "command" in self.tool_input and _EXPANDS_OR_REDIRECTS.search(self.target):
            rules = [rule for rule in rules if _parsed(rule)[1] is None]
        return all(any(self.matches(rule, part) for rule in rules) for part in self.parts)


def rule_on(
    call: ToolCall, layers: list[AssistantRules], guards: Panel, policy: GuardPolicy
) -> Ruling:
    """The strictest of what the host's rules, a team's and the guards say."""
    if len(call.target) > MAX_TARGET:
        return Ruling(decision="deny", reason=f"it is past the limit of {MAX_TARGET:,} characters")
    rulings = [*(_by_rules(call, rules) for rules in layers), *_by_guards(call, guards, policy)]
    return min(rulings, key=lambda each: _STRICTEST_FIRST.index(each.decision))


def _by_rules(call: ToolCall, rules: AssistantRules) -> Ruling:
    strict: dict[Decision, list[str]] = {"deny": rules.deny, "ask": rules.ask}
    for decision, listed in strict.items():
        for rule in listed:
            if any(call.matches(rule, part) for part in (call.target, *call.parts)):
                return Ruling(decision=decision, reason=f"it matches the {decision} rule {rule}")
    if call.is_allowed_by(rules.allow):
        return Ruling(decision="allow", reason="a rule allows it")
    return Ruling(decision=rules.otherwise, reason="no rule covers it")


def _by_guards(call: ToolCall, guards: Panel, policy: GuardPolicy) -> Iterator[Ruling]:
    text = texts.joined(call.tool_input)
    if policy.masking in ("mask", "secrets") and guards.spans(text, Depth.SECRETS, NONE_KNOWN):
        yield Ruling(decision="ask", reason="it holds what looks like a credential")
    signs = {} if policy.injection == "off" else guards.signs(text)
    if score_of(signs) >= INJECTION:
        reason = f"it looks like a prompt injection ({', '.join(sorted(signs))})"
        yield Ruling(decision="deny" if policy.injection == "strict" else "ask", reason=reason)


def _parsed(rule: str) -> tuple[str, str | None]:
    found = RULE.fullmatch(rule)
    assert found
    return found["tool"], found["target"]


def _absolute(path: str, folder: str) -> str:
    path, folder = path.replace("\\", "/"), folder.replace("\\", "/")
    has_drive = path[1:3] == ":/"
    joined = path if has_drive else posixpath.join(folder, path)
    return posixpath.normpath(re.sub("^/+", "/", joined))
