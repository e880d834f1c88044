"""The `[git]` table."""

from grafthost.formats import Strict


class GitSettings(Strict):
    pass
