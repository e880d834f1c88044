"""What may be spent on models, and which model an operator insists on."""

from typing import Annotated

from pydantic import Field, field_validator

from grafthost.common.formats import Strict

_MOST = 10**15  # a float still counts exactly
Count = Annotated[int, Field(gt=0, le=_MOST)]
Quantity = Annotated[float, Field(gt=0, le=_MOST)]


class Budget(Strict):
    """One agent's."""

    run_dollars: Quantity = 25
    run_tokens: Count = 10_000_000
    run_calls: Count = 1_000
    run_seconds: Quantity = 7_200
    day_dollars: Quantity = 100
    day_tokens: Count = 50_000_000
    day_calls: Count = 50_000
    day_seconds: Quantity = 360_000
    month_dollars: Quantity = 1_000
    month_tokens: Count = 500_000_000
    month_calls: Count = 500_000
    month_seconds: Quantity = 3_600_000
    loop_repeats: int = Field(5, ge=0)

    @field_validator("loop_repeats")
    @classmethod
    def _is_a_repeat(cls, repeats: int) -> int:
        if repeats == 1:
            raise ValueError("once is no loop: give 2 or more, or 0 to look for none")
        return repeats


class SharedBudget(Strict):
    """One team's, for all its agents and callers together."""

    day_dollars: Quantity = 500
    day_tokens: Count = 250_000_000
    day_calls: Count = 250_000
    day_seconds: Quantity = 1_800_000
    month_dollars: Quantity = 5_000
    month_tokens: Count = 2_500_000_000
    month_calls: Count = 2_500_000
    month_seconds: Quantity = 18_000_000


class RoutePolicy(Strict):
    model: str | None = None  # serves every chat call, whichever model it names
