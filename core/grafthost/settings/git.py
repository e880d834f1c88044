"""The `[git]` table, and each team's own."""

import re
from pathlib import Path

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from grafthost.common.addresses import Address
from grafthost.common.formats import Strict
from grafthost.errors import GraftError
from grafthost.settings.models import FROM_ENVIRONMENT


class GitCredentials(Strict):
    tokens: dict[str, str] = {}  # a URL prefix → os.environ/NAME
    shared: list[str] = []  # URL prefixes that any repo may name as a skill or submodule
    ssh_key: Path | None = None

    @field_validator("tokens")
    @classmethod
    def _name_variables(cls, tokens: dict[str, str]) -> dict[str, str]:
        for prefix, reference in tokens.items():
            if not _prefix(prefix).is_http:
                raise ValueError(f"a token is for an https:// URL, which {prefix} is not")
            if not re.fullmatch(rf"{re.escape(FROM_ENVIRONMENT)}\w+", reference):
                raise ValueError(
                    f'keep the token in a variable, and write "{FROM_ENVIRONMENT}NAME"'
                )
        return tokens

    @field_validator("shared")
    @classmethod
    def _are_urls(cls, prefixes: list[str]) -> list[str]:
        for prefix in prefixes:
            _prefix(prefix)
        return prefixes

    @field_validator("ssh_key", "known_hosts", check_fields=False)
    @classmethod
    def _is_absolute(cls, file: Path | None) -> Path | None:
        if file and not (file := file.expanduser()).is_absolute():
            raise ValueError("must be an absolute path")
        return file


class GitSettings(GitCredentials):
    known_hosts: Path | None = None
    fresh_seconds: NonNegativeFloat = 0
    timeout_seconds: PositiveFloat = 10
    lfs_mb: NonNegativeInt = 100

    @property
    def table(self) -> str:
        return "git"


class ConfinedGit(GitSettings):
    """For a team that gets nothing of the host's own: no helper, SSH agent, network or disk."""

    team: str

    @property
    def table(self) -> str:
        return f"teams.{self.team}.git"


def _prefix(text: str) -> Address:
    try:
        return Address.of(text)
    except GraftError as error:
        raise ValueError(str(error)) from None
