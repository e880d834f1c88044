"""Names for code: where it comes from, and which commit that was."""

import re
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import BaseModel, ConfigDict

from grafthost.errors import GraftError

# Stands for a folder's files as they are now. No git ref can have this name.
UNCOMMITTED = ":uncommitted"
_SCHEMES = ("https", "http", "ssh", "git")
_SCP_LIKE = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?!//)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Source(BaseModel):
    model_config = ConfigDict(frozen=True)

    url: str
    ref: str | None = None  # None follows the remote's default branch
    path: str = ""
    entry: str | None = None  # `module:object`, where the operator and not the repo names it

    @classmethod
    def of(cls, url: str, ref: str | None = None, path: str | None = None) -> Self:
        """Check and normalise what a person typed."""
        if _CONTROL.search(f"{unquote(url.strip())}{ref}{path}"):
            raise GraftError("a URL, ref or path may not hold control characters")
        folder = PurePosixPath(path or "")
        if folder.is_absolute() or ".." in folder.parts:
            raise GraftError(f"the path {path!r} must be a folder inside the repo")
        return cls(url=_normal_url(url.strip()), ref=ref or None, path="/".join(folder.parts))

    @classmethod
    def from_requirement(cls, text: str) -> Self:
        """Read pip's spelling: `git+URL@REF#subdirectory=PATH`."""
        location, _, fragment = text.strip().removeprefix("git+").partition("#")
        # An @ before the path belongs to the user name.
        authority = re.match(r"\w+://[^/]*|[^/]*:|", location)
        assert authority
        path, at, ref = location[authority.end() :].rpartition("@")
        url = authority[0] + path if at else location
        return cls.of(url, ref if at else None, parse_qs(fragment).get("subdirectory", [""])[0])

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")

    @property
    def short_name(self) -> str:
        last = re.split(r"[/:]", (self.path or self.url).removesuffix("/.git").rstrip("/"))[-1]
        return re.sub(r"[^A-Za-z0-9]+", "-", last.removesuffix(".git")).strip("-")[:48] or "repo"


class Pin(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: Source
    commit: str
    branch: str | None = None  # None for a tag or a commit, where no repair can be pushed

    def at(self, commit: str) -> Self:
        return self.model_copy(update={"commit": commit})

    def __str__(self) -> str:
        return f"{self.source.short_name}@{self.commit[:10]}"


class Release(BaseModel):
    """One commit of an agent and of each of its skills."""

    model_config = ConfigDict(frozen=True)

    pins: tuple[Pin, ...]  # the agent's comes first
    packages: tuple[str, ...] = ()  # as installed: name==version

    @property
    def commit(self) -> str:
        return self.pins[0].commit

    def pin_of(self, source: Source) -> Pin | None:
        return next((pin for pin in self.pins if pin.source == source), None)


def _normal_url(url: str) -> str:
    url = url.removeprefix("git+")
    if url.startswith("/"):
        return str(Path(url))
    if _SCP_LIKE.match(url):
        return url
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise GraftError("the URL's host or port cannot be read") from None
    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
        return str(Path("/", unquote(parts.path)))
    if parts.password or (parts.username and parts.scheme != "ssh"):
        raise GraftError("the URL holds a credential, which would be shown wherever the URL is")
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise GraftError(f"{url!r} is neither a git URL nor an absolute path")
    return url.rstrip("/")
