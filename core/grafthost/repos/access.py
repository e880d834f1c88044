"""Decides with whose access a URL is reached.

Whoever can push to a repo chooses its skills and submodules. They must not borrow the operator's
credentials, or the host's place on the network, to read what they could not read themselves.
"""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from grafthost.addresses import Address
from grafthost.errors import Unavailable
from grafthost.repos.credentials import Login
from grafthost.repos.remote import Remote
from grafthost.repos.sources import Source
from grafthost.repos.transports.daemon import DaemonRemote
from grafthost.repos.transports.http import HttpRemote
from grafthost.repos.transports.local import LocalRemote
from grafthost.repos.transports.ssh import SshRemote
from grafthost.repos.transports.web import ONLY_IF_SHARED, Fence, Web
from grafthost.settings.git import GitSettings

T = TypeVar("T")
_THREADS = ThreadPoolExecutor(64, "git")


async def off_the_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Not in asyncio's few threads, all of which one remote that hangs could take."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


class Access:
    def __init__(self, settings: GitSettings) -> None:
        self._settings = settings
        self._remote = functools.lru_cache(maxsize=512)(self._connect)

    def to(self, source: Source) -> Remote:
        return self._remote(source.url, source.named_by)

    def is_trusted(self, url: str, named_by: str | None) -> bool:
        """Did the operator choose this repo, by adding it or by listing it as shared?"""
        address, shared = Address.of(url), map(Address.of, self._settings.shared)
        return (
            named_by is None
            or address.is_same(Address.of(named_by))
            or any(prefix.covers(address) for prefix in shared)
        )

    def _connect(self, url: str, named_by: str | None) -> Remote:
        address, settings = Address.of(url), self._settings
        if address.scheme == "file":
            return LocalRemote(url)
        if named_by and not self.is_trusted(url, named_by):
            return self._as_a_stranger(url, Address.of(named_by))
        if address.is_http:
            return HttpRemote(url, Web(settings, Login(url, settings)))
        return SshRemote(url, settings) if address.scheme == "ssh" else DaemonRemote(url, settings)

    def _as_a_stranger(self, url: str, namer: Address) -> Remote:
        address = Address.of(url)
        if not address.is_http:
            if address.port:
                raise Unavailable("refused", f"{url} is not an HTTP URL: {ONLY_IF_SHARED}")
            # Public submodules are often named by their SSH URL. Forges serve those by HTTPS too.
            url = f"https://{address.host}/{address.path.lstrip('/')}"
        # A local repo is the operator's own, and may already name anything on the disk.
        fence = Fence(namer.host, namer.port if namer.is_http else None)
        return HttpRemote(url, Web(self._settings, fence=None if namer.scheme == "file" else fence))
