"""A request as reviewers see it in Slack. It has buttons only if it shows all that they approve."""

import json
from collections.abc import Iterator
from typing import Any

from grafthost.approvals import pauses
from grafthost.approvals.terms import Terms
from grafthost.common.text import as_text, harmless, one_line
from grafthost.ledger.tables import Approval

MAX_SHOWN = 8000  # Slack refuses blocks of about 13,000 characters in all
_NEED_MORE_THAN_A_CLICK = ("question", "uncertain")
_NOT_ACTED_ON = ("always", "call")  # no button gives a standing grant


def shown(approval: Approval) -> str | None:
    """All that would be done, or None for a request that cannot be decided by a button."""
    if approval.kind in _NEED_MORE_THAN_A_CLICK or pauses.raises_a_teams_budget(approval):
        return None
    facts = {
        key: value
        for key, value in {"summary": approval.summary, **approval.subject}.items()
        if key not in _NOT_ACTED_ON and value is not None
    }
    text = harmless("\n".join(_lines(facts)))
    return text if len(json.dumps(text)) <= MAX_SHOWN else None


def card(approval: Approval, terms: Terms, link: str | None, has_buttons: bool) -> dict[str, Any]:
    """Only the quoted block holds anyone's words but Graft's, and Slack parses nothing in it."""
    headline = f"{approval.agent} waits for a person ({approval.kind})"
    needs = f" It needs {terms.reviewers} different reviewers." if terms.reviewers > 1 else ""
    where = [_text(f"{headline}.{needs}\nTo see it: "), _text(f"graft review {approval.id}", True)]
    if link:
        where += [_text(" or "), {"type": "link", "url": link}]
    parts = [{"type": "rich_text_section", "elements": where}]
    blocks: list[dict[str, Any]] = [{"type": "rich_text", "elements": parts}]
    if has_buttons and (text := shown(approval)):
        parts.append({"type": "rich_text_preformatted", "elements": [_text(text)]})
        buttons = [_button(approval, "approve", "primary"), _button(approval, "reject", "danger")]
        blocks.append({"type": "actions", "elements": buttons})
    return {"text": headline, "blocks": blocks}


def _text(text: str, is_code: bool = False) -> dict[str, Any]:
    return {"type": "text", "text": text} | ({"style": {"code": True}} if is_code else {})


def _button(approval: Approval, verdict: str, style: str) -> dict[str, Any]:
    return {
        "type": "button",
        "action_id": f"graft_{verdict}",
        "text": {"type": "plain_text", "text": verdict.capitalize()},
        "style": style,
        "value": f"{approval.id} {approval.digest}",
    }


def _lines(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    """No value can pass for another fact, as its lines are all indented and marked."""
    for key, value in facts.items():
        label = f"{indent}{one_line(key)}:"
        if isinstance(value, dict) and value:
            yield label
            yield from _lines(value, f"{indent}  ")
        elif isinstance(value, str) and "\n" in value:
            yield label
            yield from (f"{indent}  | {line}" for line in value.split("\n"))
        else:
            yield f"{label} {as_text(value)}"
