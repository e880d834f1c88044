"""A git URL in its parts, so that two can be compared without being fooled by spelling."""

import functools
import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from grafthost.errors import GraftError

USUAL_PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418}
_SCP_LIKE = re.compile(r"(?:(\w[\w.-]*)@)?(\w[\w.-]*):(?!//)(.*)")
_HOST = re.compile(r"\w[\w.-]*|[0-9a-f:.]+")
_USER = re.compile(r"\w[\w.+-]*")


class Address(NamedTuple):
    scheme: str  # "file" for a local path
    host: str
    port: int | None  # None where the URL leaves it out
    path: str
    user: str | None = None

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def of(url: str) -> "Address":
        if url.startswith("/"):
            return Address("file", "", None, url)
        if short := _SCP_LIKE.fullmatch(url):
            if re.match(r"[^/]*@", short[3]):
                raise _credential()
            return Address("ssh", short[2].lower(), None, short[3], short[1])._checked()
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise GraftError("the URL's host or port cannot be read") from None
        if parts.password or parts.query or (parts.username and parts.scheme != "ssh"):
            raise _credential()
        if parts.scheme not in USUAL_PORTS or not _HOST.fullmatch(parts.hostname or ""):
            raise GraftError(f"{url!r} is neither a git URL nor an absolute path")
        if parts.fragment or (parts.username and not _USER.fullmatch(parts.username)):
            raise GraftError(f"{url!r} is not a git URL")
        return Address(
            parts.scheme, parts.hostname or "", port, parts.path, parts.username
        )._checked()

    @property
    def is_http(self) -> bool:
        return self.scheme in ("https", "http")

    @property
    def origin(self) -> tuple[str, str, int | None]:
        return self.scheme, self.host, self.port or USUAL_PORTS.get(self.scheme)

    @property
    def folders(self) -> list[str]:
        return [name for name in self.path.removesuffix(".git").split("/") if name]

    @property
    def repo(self) -> tuple[str, ...]:
        """The same for one repo of a forge, whichever way it is reached."""
        return self.host, *map(str.lower, self.folders)

    def covers(self, other: "Address") -> bool:
        """By whole names: `/acme` covers `/acme/tools`, and not `/acme-rival`."""
        return self._space == other._space and self.folders == other.folders[: len(self.folders)]

    def is_same(self, other: "Address") -> bool:
        return self.covers(other) and other.covers(self)

    @property
    def _space(self) -> tuple[object, ...]:
        """Over SSH, a path may start from the root or from a user's home."""
        return self.origin, self.user, self.scheme == "ssh" and self.path.startswith("/")

    def _checked(self) -> "Address":
        # A server would resolve these, and so leave the prefix that the URL seems to be under.
        if {".", ".."} & set(re.split(r"[/\\;]", unquote(self.path))) or self.path[:1] == "-":
            raise GraftError("a URL's path may not hold `.` or `..`, or start with `-`")
        return self


def _credential() -> GraftError:
    return GraftError(
        "the URL holds a credential or a query, which would be shown wherever the URL is; "
        "leave it out, and set `git.tokens` or a git credential helper"
    )


def is_loopback(name: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name == "localhost"
