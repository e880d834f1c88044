"""Every command is a client of the REST API: of a host elsewhere, here, or of its own."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from grafthost.cli import remotes, views
from grafthost.cli.remotes import Login
from grafthost.client import Client as Client
from grafthost.common import paths
from grafthost.errors import GraftError


@contextmanager
def connect(host: AbstractContextManager[tuple[str, str]] | None = None) -> Iterator[Client]:
    if host is None and (login := remotes.current()):
        views.say(f"On {login.url}", "dim", to=views.err)
        with reach(login) as client:
            yield client
        return
    with (
        host or _find_host(paths.home()) as (url, token),
        # On this machine, so there is no proxy to use and no certificate to check.
        _opened(url, token, trust_env=False, verify=False) as client,
    ):
        yield client


@contextmanager
def reach(login: Login) -> Iterator[Client]:
    is_plain = login.url.startswith("http:")  # on loopback, and not for a proxy's eyes
    verify = False if is_plain else login.trust
    with _opened(login.url, login.token, trust_env=not is_plain, verify=verify) as client:
        yield client


def running_host(home: Path) -> tuple[str, str] | None:
    """The URL and token of the host that serves this home."""
    require_linux()
    login = remotes.on_this_machine(home)
    return (login.url, login.token) if login else None


def require_linux() -> None:
    if sys.platform != "linux":
        raise GraftError(
            "a host runs on Linux only. Start one with Compose or in WSL2, then: graft login URL"
        )


def is_served() -> bool:
    """Whether a host goes on working once this command has ended."""
    return bool(remotes.current() or running_host(paths.home()))


@contextmanager
def sparing_the_collector() -> Iterator[None]:
    """For the host's imports. They make no garbage, and to look for it adds half to their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _find_host(home: Path) -> AbstractContextManager[tuple[str, str]]:
    if address := running_host(home):
        return nullcontext(address)
    with sparing_the_collector():
        from grafthost.web.server import in_a_thread
    return in_a_thread(home)


@contextmanager
def _opened(url: str, token: str, **options: Any) -> Iterator[Client]:
    with Client(url, token, team=os.environ.get("GRAFT_TEAM"), **options) as host, host.reaching():
        yield host
