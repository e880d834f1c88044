"""Fills a typed input, such as a graph's state, from an event."""

import dataclasses
import difflib
from typing import Any, get_type_hints

from pydantic import BaseModel, PydanticSchemaGenerationError, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from graft_worker.adapters.base import MESSAGES, Turn, place_of
from graft_worker.failures import Failure
from graft_worker.plan import Plan
from graft_worker.plugins import LoadError


class Shape:
    def __init__(self, kind: Any, what: str, plan: Plan) -> None:
        self.kind = kind
        self.label = f"{what} {getattr(kind, '__name__', kind)}{place_of(kind, plan)}"
        self.fields, self.required = _fields(kind)

    def check(self, mapped: Any, otherwise_filled: Any = ()) -> None:
        """Refuse a mapping that names a key this lacks, or leaves out one that it needs."""
        for key in mapped if self.fields else ():
            if key not in self.fields and key != MESSAGES:
                (nearest,) = difflib.get_close_matches(key, self.fields, 1, 0)
                message = f"[tool.graft] input fills {key}, but {self.label} has no such key"
                raise LoadError("manifest", f"{message}; did you mean {nearest}?")
        if unfilled := [key for key in self.required if key not in {*mapped, *otherwise_filled}]:
            raise LoadError("manifest", self.nothing_fills(unfilled))

    def review(self, mapped: Any) -> list[str]:
        """Check the mapping; without one, object to keys that only a lucky payload would fill."""
        if set(mapped) - {MESSAGES}:
            self.check(mapped)
        elif self.required and not self.text_key:
            return [self.nothing_fills(self.required)]
        return []

    def nothing_fills(self, keys: list[str]) -> str:
        example = f'input = {{ {keys[0]} = "payload.{keys[0]}" }}'
        return f"nothing fills {', '.join(keys)} in {self.label}; add {example} to [tool.graft]"

    @property
    def text_key(self) -> str | None:
        """The key that an event's text goes to, where there is no doubt which."""
        candidates = self.required or list(self.fields)
        only = candidates[0] if len(candidates) == 1 else None
        return only if only and self.fields[only] is str else None

    def values_from(self, turn: Turn) -> dict[str, Any]:
        """What the manifest maps, or else what the payload and text plainly fill."""
        if turn.mapped:
            return turn.mapped
        payload = turn.event.payload if isinstance(turn.event.payload, dict) else {}
        values = {key: payload[key] for key in payload if key in self.fields or not self.fields}
        if self.text_key and (turn.event.text or payload):
            values.setdefault(self.text_key, turn.prompt)
        if unfilled := [key for key in self.required if key not in values]:
            raise Failure(f"the payload must hold {', '.join(unfilled)}, for {self.label}")
        return values

    def build(self, values: Any) -> Any:
        try:
            return TypeAdapter(self.kind).validate_python(values)
        except PydanticSchemaGenerationError:  # it holds a live object, such as a client
            return self.kind(**values or {})
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, e['loc'])) or 'value'}: {e['msg']}" for e in error.errors()
            )
            raise Failure(f"the event does not fit {self.label}: {faults}") from None


def _fields(kind: Any) -> tuple[dict[str, Any], list[str]]:
    """Each key's type, and the keys without which no value can be made."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = kind.model_fields
        required = [key for key, field in fields.items() if field.is_required()]
        return {key: field.annotation for key, field in fields.items()}, required
    if dataclasses.is_dataclass(kind):
        hints, given = get_type_hints(kind), [f for f in dataclasses.fields(kind) if f.init]
        required = [f.name for f in given if f.default is f.default_factory]  # both are MISSING
        return {field.name: hints[field.name] for field in given}, required
    # A TypedDict calls every key required, though it is usual for later steps to fill most.
    return get_type_hints(kind) if is_typeddict(kind) else {}, []
