"""What an operator says of a hook: what it takes, who gets it, and where results go."""

import difflib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, field_validator

from grafthost.common.formats import Strict
from grafthost.errors import GraftError
from grafthost.ledger.tables import Hook
from grafthost.triggers.options import Line, Names
from grafthost.triggers.payloads import values_at
from grafthost.triggers.source import Happening, WebhookSource


class Results(Strict):
    url: Line  # or the name of a secret that holds it
    secret: Line  # the name of the one that signs


class Terms(Strict):
    events: Names = []
    where: dict[Line, Names] = Field({}, max_length=64)  # patterns, by their path in the payload
    senders: Names = []
    ignore: Names = []
    bots: bool = False
    runs_per_thread: Annotated[int, Field(ge=1, le=10**9)] | None = None
    also: Names = []  # more agents of the same team
    results: Results | None = None
    options: dict[str, JsonValue] = {}  # the source's own

    @field_validator("events", mode="before")
    @classmethod
    def _null_is_all(cls, given: Any) -> Any:
        return [] if given is None else given

    @field_validator("where", mode="before")
    @classmethod
    def _spell_booleans(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key: str(each).lower() if isinstance(each, bool) else each
            for key, each in given.items()
        }

    @classmethod
    def of(cls, hook: Hook) -> Self:
        return cls.model_validate({**(hook.terms or {}), "events": hook.events})

    def apply_to(self, hook: Hook) -> None:
        rest = Terms.model_fields.keys() - {"events"}
        hook.events, hook.terms = self.events, self.model_dump(include=rest, exclude_defaults=True)

    def objection(self, happening: Happening) -> str | None:
        """Why the hook does not take it."""
        topics = (happening.event.type, *happening.topics)
        if self.events and not _fits(topics, self.events):
            return f"the hook takes {', '.join(self.events)}, and this is {max(topics, key=len)}"
        for path, patterns in self.where.items():
            if not _fits([*values_at(happening.event.payload, path.split("."))], patterns):
                return f"the hook needs {path} to be {', '.join(patterns)}"
        names = [name.lower() for name in happening.sender.names if name]
        who = names[0] if names else "an unnamed sender"
        is_listed = _is_among(names, self.senders)
        if happening.sender.is_self:
            return f"{who} is the agent itself"
        if _is_among(names, self.ignore):
            return f"the hook ignores {who}"
        if self.senders and not is_listed:
            return f"{who} is not among the hook's senders"
        is_named = any(each.lower() in names for each in self.senders)
        if happening.sender.is_bot and not (self.bots or is_named):
            return f"{who} is a bot, and the hook does not take bots"
        return None


def check_events(source: WebhookSource[Any], events: Iterable[str]) -> None:
    """Refuse a near miss of a known name. Other unknown names pass, as senders add new ones."""
    known = source.events
    for kind in (name.removeprefix("!").partition(".")[0] for name in events):
        is_plain = kind not in known and "*" not in kind
        if is_plain and (near := difflib.get_close_matches(kind.lower(), known, 1, 0.86)):
            raise GraftError(f"{source.name} has no event {kind!r}; did you mean {near[0]!r}?")


def _fits(values: Sequence[str], patterns: Sequence[str]) -> bool:
    """Some value fits a pattern, and none fits one that begins with `!`."""
    wanted = [each for each in patterns if not each.startswith("!")]
    barred = [each[1:] for each in patterns if each.startswith("!")]
    return (not wanted or _any_fits(values, wanted)) and not _any_fits(values, barred)


def _is_among(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return _any_fits(names, [each.lower() for each in patterns])


def _any_fits(values: Sequence[str], patterns: Sequence[str]) -> bool:
    """Brackets stand for themselves, as in `dependabot[bot]`."""
    return any(
        fnmatchcase(value, each.replace("[", "[[]")) for each in patterns for value in values
    )
