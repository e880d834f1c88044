"""Decides with whose access a URL is reached.

Whoever can push to a repo chooses its skills and submodules. They must not borrow the operator's
credentials, or the host's place on the network, to read what they could not read themselves.
Nor may a team borrow them: only the default team has the host's own.
"""

import asyncio
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from grafthost.common.addresses import Address
from grafthost.common.teams import DEFAULT_TEAM
from grafthost.errors import Unavailable
from grafthost.repos.credentials import Login, Remember
from grafthost.repos.remote import Remote
from grafthost.repos.sources import Source
from grafthost.repos.transports.daemon import DaemonRemote
from grafthost.repos.transports.http import HttpRemote
from grafthost.repos.transports.local import LocalRemote
from grafthost.repos.transports.ssh import SshRemote
from grafthost.repos.transports.web import ONLY_IF_SHARED, Fence, Web
from grafthost.settings.git import ConfinedGit, GitSettings
from grafthost.settings.policy import Team

T = TypeVar("T")
_THREADS = ThreadPoolExecutor(64, "git")


async def off_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Not in asyncio's few threads, all of which one remote that hangs could take."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


class Access:
    def __init__(
        self,
        settings: GitSettings,
        teams: Mapping[str, Team] | None = None,
        remember: Remember | None = None,
    ) -> None:
        self._settings, self._teams = settings, teams or {}
        self.remember = remember
        self._remote = functools.lru_cache(maxsize=512)(self._connect)

    def to(self, source: Source) -> Remote:
        return self._remote(source.team, source.url, source.named_by)

    def settings_of(self, team: str) -> GitSettings:
        own = self._teams.get(team, Team()).git
        if team == DEFAULT_TEAM and not own.model_fields_set:
            return self._settings
        return ConfinedGit(**dict(self._settings) | dict(own), team=team)

    def is_trusted(self, source: Source) -> bool:
        """Did the operator choose this repo, by adding it or by listing it as shared?"""
        return _is_trusted(self.settings_of(source.team), source.url, source.named_by)

    def _connect(self, team: str, url: str, named_by: str | None) -> Remote:
        address, settings = Address.of(url), self.settings_of(team)
        is_trusted = _is_trusted(settings, url, named_by)
        if address.scheme == "file":
            if isinstance(settings, ConfinedGit) and not is_trusted:
                raise Unavailable("refused", f"{url} is on the host's disk: {_advice(settings)}")
            return LocalRemote(url)
        if not is_trusted:
            return _as_a_stranger(settings, url, named_by or url)
        if address.is_http:
            login = Login(url, settings, self.remember)
            return HttpRemote(url, Web(settings, login, _fence(settings, url)))
        if address.scheme == "git":
            is_fenced = _fence(settings, url) is not None  # which that protocol cannot be
            return _as_a_stranger(settings, url, url) if is_fenced else DaemonRemote(url, settings)
        if isinstance(settings, ConfinedGit) and not settings.ssh_key:
            advice = f"use an https:// URL, or set `{settings.table}.ssh_key`"
            raise Unavailable("credentials", f"the team has no SSH key for {url}: {advice}")
        return SshRemote(url, settings)


def _is_trusted(settings: GitSettings, url: str, named_by: str | None) -> bool:
    if named_by is None:
        return True
    address = Address.of(str(Path(url).resolve()) if url.startswith("/") else url)
    return address.is_same(Address.of(named_by)) or _is_listed(settings.shared, address)


def _as_a_stranger(settings: GitSettings, url: str, named_by: str) -> Remote:
    address, namer = Address.of(url), Address.of(named_by)
    if not address.is_http:
        if address.port:
            raise Unavailable("refused", f"{url} is not an HTTP URL: {_advice(settings)}")
        # Public submodules are often named by their SSH URL. Forges serve those by HTTPS too.
        url = f"https://{address.host}/{address.path.lstrip('/')}"
    fence = _fence(settings, named_by)
    # A local repo is the operator's own, and may already name anything on the disk.
    if fence is None and namer.scheme != "file":
        fence = Fence(namer.host, namer.port if namer.is_http else None, _advice(settings))
    return HttpRemote(url, Web(settings, fence=fence))


def _fence(settings: GitSettings, url: str) -> Fence | None:
    """A team reaches a private address only by a URL that the operator has listed for it."""
    listed = [*settings.tokens, *settings.shared]
    if isinstance(settings, ConfinedGit) and (
        url[0] == "/" or not _is_listed(listed, Address.of(url))
    ):
        return Fence("", None, _advice(settings))
    return None


def _is_listed(prefixes: list[str], address: Address) -> bool:
    return any(Address.of(prefix).covers(address) for prefix in prefixes)


def _advice(settings: GitSettings) -> str:
    if isinstance(settings, ConfinedGit):
        return f"the team reaches it only if `{settings.table}.shared` lists it"
    return ONLY_IF_SHARED
