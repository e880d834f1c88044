"""How values look on a page. Text from outside stays text, and nothing in it stays hidden."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup, escape

from grafthost.budgets.amounts import figure
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.common.text import as_text as plain_text
from grafthost.common.text import clipped, harmless, is_unseen
from grafthost.ledger.journal import Usage

_UNUSUAL = re.compile(r"[^\t\n -~]")
CARRIAGE_RETURN = '<span class="muted">␍</span>'  # at the end of a line, where it is no alarm


def shown(value: object) -> object:
    """Every value that a template prints passes through here, before it is escaped."""
    if value is None:
        return ""
    return value if isinstance(value, Markup) else harmless(value)


def count_unseen(text: str) -> int:
    return sum(map(is_unseen, _UNUSUAL.findall(text.replace("\r\n", "\n"))))


def exact(text: str) -> Markup:
    """For what a person approves: each character that has no shape is named."""

    def named(found: re.Match[str]) -> str:
        return f"<mark>U+{ord(found[0]):04X}</mark>" if is_unseen(found[0]) else found[0]

    lines = (_UNUSUAL.sub(named, str(escape(line))) for line in text.split("\r\n"))
    return Markup(f"{CARRIAGE_RETURN}\n".join(lines))


def as_text(value: Any) -> str:
    return plain_text(value, indent=2)


def brief(value: Any, limit: int = 120) -> str:
    return clipped(" ".join(as_text(value)[: limit * 8].split()), limit)


def sentence(text: str) -> str:
    """The host's messages begin in lower case, to follow a colon."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


def when(moment: datetime | str | None) -> Markup:
    """A script rewrites it in the reader's own terms."""
    if not moment:
        return Markup()
    utc = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(UTC)
    return Markup(f'<time datetime="{utc:%FT%TZ}">{utc:%F %R} UTC</time>')


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}".replace(".0 ", " ")
    return f"{seconds * 1000:.0f} ms"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.6f}".rstrip("0") if 0 < amount < 0.01 else f"${amount:,.2f}"


def usage(recorded: Usage | dict[str, Any] | None) -> str:
    if not recorded or not (used := Usage.model_validate(recorded)).calls:
        return "no model calls"
    tokens = "tokens unknown"
    if used.input_tokens is not None and used.output_tokens is not None:
        tokens = f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out"
    cost = "cost unknown" if used.cost_usd is None else dollars(used.cost_usd)
    return f"{tokens}, {cost}{' (estimated)' * (used.cost_source == 'estimated')}"


def full_name(team: str, agent: str) -> str:
    return agent if team == DEFAULT_TEAM else f"{team}/{agent}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (exact, as_text, brief, sentence, when, duration, dollars, usage, counted, figure)
}
