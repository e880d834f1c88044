"""How much a text looks like a prompt injection."""

from collections.abc import Mapping

INJECTION = 1  # the score from which it counts as one


def score_of(signs: Mapping[str, float]) -> float:
    return round(sum(signs.values()), 2)
