"""The `[[forges]]` tables."""

from grafthost.formats import Strict


class ForgeSettings(Strict):
    pass
