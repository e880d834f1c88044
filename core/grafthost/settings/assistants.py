"""The operator's rules for the tool calls of coding assistants."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from grafthost.common.formats import Strict

RULE = re.compile(r"(?P<tool>[\w*.-]+)(?:\((?P<target>.+)\))?", re.DOTALL)
Decision = Literal["deny", "ask", "allow", "abstain"]


def _well_formed(rule: str) -> str:
    if not RULE.fullmatch(rule):
        raise ValueError(f"{rule!r} is not a rule, such as 'WebFetch' or 'Bash(git push*)'")
    return rule


Rules = list[Annotated[str, AfterValidator(_well_formed)]]


class AssistantRules(Strict):
    deny: Rules = []
    ask: Rules = []
    allow: Rules = []
    otherwise: Decision = "abstain"  # which leaves it to the assistant's own permissions
