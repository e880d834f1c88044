"""Names for code: where it comes from, and which commit that was."""

import re
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import parse_qs, unquote

from pydantic import BaseModel, ConfigDict

from grafthost.common.addresses import Address
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.errors import GraftError

# Stands for a folder's files as they are now. No git ref can have this name.
UNCOMMITTED = ":uncommitted"
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Source(BaseModel):
    model_config = ConfigDict(frozen=True)

    url: str
    ref: str | None = None  # None follows the remote's default branch
    path: str = ""
    entry: str | None = None  # `module:object`, where the operator and not the repo names it
    named_by: str | None = None  # for a skill or submodule, the operator's repo that led to it
    team: str = DEFAULT_TEAM  # whose credentials read it, and whose copies hold it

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
    def from_requirement(cls, text: str, named_by: "Source | None" = None) -> "Source":
        """Read pip's spelling: `git+URL@REF#subdirectory=PATH`."""
        location, _, fragment = text.strip().removeprefix("git+").partition("#")
        # An @ before the path belongs to the user name.
        authority = re.match(r"\w+://[^/]*|[^/]*:|", location)
        assert authority
        path, at, ref = location[authority.end() :].rpartition("@")
        url = authority[0] + path if at else location
        source = cls.of(url, ref if at else None, parse_qs(fragment).get("subdirectory", [""])[0])
        return named_by._naming(source) if named_by else source

    def neighbour(self, url: str) -> "Source":
        """What this repo means by a URL in its `.gitmodules`, which may be relative to its own."""
        if url.startswith(("./", "../")):
            path = Address.of(self.url).path
            folders = path.removesuffix("/.git").split("/")
            for name in url.split("/"):
                if name == "..":
                    if not (folders and folders.pop()):
                        raise GraftError(f"{url!r} leads above the root of {self.url}")
                elif name not in (".", ""):
                    folders.append(name)
            url = self.url.removesuffix(path) + "/".join(folders)
        return self._naming(Source.of(url))

    def _naming(self, other: "Source") -> "Source":
        if other.is_local and not self.is_local:
            raise GraftError("a remote repo cannot name a local path")
        return other.model_copy(update={"named_by": self.named_by or self.url, "team": self.team})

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
    if local := re.fullmatch(r"file:(?://(?:localhost)?|(?!//))(/.*)", url, re.IGNORECASE):
        url = unquote(local[1])
    if url.startswith("/"):
        return str(Path(url))
    Address.of(url := url.rstrip("/"))
    return url
