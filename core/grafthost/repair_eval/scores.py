"""What became of each case, and of them all."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel

from grafthost.repair_eval.breakages import Checks

Outcome = Literal["fixed", "reverted", "gave_up", "wrong"]


class Result(BaseModel):
    case: str
    outcome: Outcome
    seconds: float  # from the event that met the failure to the end of the repair
    cost_usd: float | None  # None if a model that was called has no price
    proposed_by: str | None = None
    note: str
    diff: str | None = None


class Score(BaseModel):
    model: str | None
    outcomes: dict[Outcome, int]
    median_seconds: float
    seconds: float
    cost_usd: float | None
    results: Sequence[Result]

    @classmethod
    def of(cls, results: Sequence[Result], model: str | None) -> Self:
        counts = Counter(result.outcome for result in results)
        costs = [result.cost_usd for result in results if result.cost_usd is not None]
        return cls(
            model=model,
            outcomes={outcome: counts[outcome] for outcome in get_args(Outcome)},
            median_seconds=statistics.median(result.seconds for result in results),
            seconds=sum(result.seconds for result in results),
            cost_usd=sum(costs) if len(costs) == len(results) else None,
            results=results,
        )


def faults(seen: Checks, intended: Checks, before: Checks, is_revert: bool) -> list[str]:
    """A revert may undo what the author meant, or keep it, but may do nothing else."""

    def is_right(text: str, output: Any) -> bool:
        return bool(output == intended[text] or (is_revert and output == before[text]))

    return [
        f"{text!r} got {output!r}, and not {intended[text]!r}"
        for text, output in seen.items()
        if not is_right(text, output)
    ]
