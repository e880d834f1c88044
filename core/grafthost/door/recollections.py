"""What a provider would remember between one run's calls. The host holds it instead.

It is filled from replies as they are handed over, so a replay fills it in the same way.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from grafthost.door.models import Json
from grafthost.door.visit import Visit

_REASONING = ("reasoning_content", "thinking_blocks")


@dataclass
class Recollection:
    # By id, for the Responses API: each response's whole conversation, and each item of output.
    conversations: dict[str, list[Json]] = field(default_factory=dict)
    items: dict[str, Json] = field(default_factory=dict)
    _reasoning: dict[str, Json] = field(default_factory=dict)

    def keep_reasoning(self, completion: Json) -> None:
        """Some providers want it back beside a tool call, and few clients could carry it."""
        for choice in completion["choices"]:
            message = choice["message"]
            for call in message.get("tool_calls") or ():
                self._reasoning[call["id"]] = {
                    name: message[name] for name in _REASONING if message.get(name)
                }

    def restore_reasoning(self, messages: list[Json]) -> None:
        for message in messages:
            for call in message.get("tool_calls", ())[:1]:
                message.update(self._reasoning.get(str(call.get("id")), {}) | message)


_recollections: WeakKeyDictionary[Visit, Recollection] = WeakKeyDictionary()


def recollection_of(visit: Visit) -> Recollection:
    return _recollections.setdefault(visit, Recollection())
