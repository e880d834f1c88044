"""What a run asked before it was interrupted, for answering it when it asks again."""

from collections import defaultdict, deque
from collections.abc import Iterable

from grafthost.ledger.tables import Call, Effect


class Replay:
    def __init__(self, journal: Iterable[Call] = ()) -> None:
        self._unasked: dict[str, deque[Call]] = defaultdict(deque)
        for call in journal:
            was_cut_short = call.error and not call.error_kind
            if call.effect or not was_cut_short:
                self._unasked[call.digest].append(call)

    def take(self, digest: str) -> Call | None:
        """The next call with this digest: the nth asking gets the nth answer."""
        earlier = self._unasked.get(digest)
        return earlier.popleft() if earlier else None

    def unaccounted_effects(self) -> list[Call]:
        """What the run did outside before, and has not asked for this time."""
        calls = (call for earlier in self._unasked.values() for call in earlier)
        return [call for call in calls if call.effect in (Effect.PREPARED, Effect.COMMITTED)]
