"""The `[secrets]` table."""

from pydantic import NonNegativeFloat, PositiveFloat

from grafthost.common.formats import Strict


class SecretSettings(Strict):
    timeout_seconds: PositiveFloat = 20  # for reading a reference
    cache_seconds: NonNegativeFloat = 300
