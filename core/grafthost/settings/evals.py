"""What an agent's evals decide."""

from pydantic import Field

from grafthost.common.formats import Strict
from grafthost.settings.models import DEFAULT


class EvalPolicy(Strict):
    required: bool = False  # before a new commit serves
    wait_seconds: float = Field(30, ge=0, le=3_600)  # for a verdict; then the last good serves
    judge: str = Field(DEFAULT, min_length=1)
