"""What an agent remembers."""

from pydantic import Field, PositiveInt

from grafthost.common.formats import Strict
from grafthost.settings.access import Days


class MemoryPolicy(Strict):
    episodes: bool = True
    days: Days = 90  # for episodes, and for threads that have gone quiet
    limit: PositiveInt = 10_000  # of each kind
    embedding_model: str | None = None
    thread_kb: PositiveInt = 1_000  # of a history that the built-in loop or a framework saves
    compact: bool = True
    compact_at: float = Field(0.8, ge=0.1, le=1)  # of the model's window
    window: PositiveInt = 128_000  # tokens, for a model whose own is not known
