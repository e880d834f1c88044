"""What the guards do with an agent's model calls."""

from typing import Literal, Self

from pydantic import Field

from grafthost.common.formats import Strict


class GuardPolicy(Strict):
    masking: Literal["mask", "secrets", "observe", "off"] = "mask"
    injection: Literal["mark", "strict", "off"] = "mark"
    retries: int = Field(2, ge=0, le=10)  # of an answer that is not what was asked for

    def for_code(self) -> Self:
        """For work on source code: an address may be the bug, and a person reads the result."""
        masking = "secrets" if self.masking == "mask" else self.masking
        return self.model_copy(update={"masking": masking, "injection": "off"})
