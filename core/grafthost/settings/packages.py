"""The `[packages]` table."""

from grafthost.formats import Strict


class PackageSettings(Strict):
    pass
