"""The `[packages]` table."""

import os
from urllib.parse import urlsplit

from pydantic import PositiveFloat, PositiveInt, SecretStr, field_validator

from grafthost.common.formats import Strict
from grafthost.errors import Unavailable
from grafthost.settings.models import FROM_ENVIRONMENT


class Index(Strict):
    url: str
    username: str = "__token__"
    password: SecretStr | None = None
    default: bool = False  # it takes the place of the public index

    @field_validator("url")
    @classmethod
    def _is_plain(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or len(url.split()) > 1:
            raise ValueError("must be an http or https URL")
        if "@" in parts.netloc:
            raise ValueError("holds a credential; set username and password instead")
        return url

    def credentials(self) -> tuple[str, str] | None:
        if self.password is None:
            return None
        return self._value(self.username), self._value(self.password.get_secret_value())

    def _value(self, written: str) -> str:
        name = written.removeprefix(FROM_ENVIRONMENT)
        if name == written:
            return written
        if not os.environ.get(name):
            raise Unavailable("index", f"{self.url} needs {name}, which the host lacks; set it")
        return os.environ[name]


class PackageSettings(Strict):
    indexes: list[Index] = []
    hosts: list[str] = []  # those that a git or URL dependency may name, beside the repo's own
    download_python: bool = True
    cache_mb: PositiveInt = 10_240
    cache_days: PositiveFloat = 30
    idle_memory_mb: PositiveInt = 4096
