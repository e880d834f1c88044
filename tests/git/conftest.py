"""A git store with no host around it, which is far quicker to start."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from grafthost.errors import Unavailable
from grafthost.ledger.database import Ledger
from grafthost.repos.sources import Source
from grafthost.repos.store import GitStore
from grafthost.settings.git import GitSettings
from tests.support import services
from tests.support.git_http import GitHttp


class Store:
    def __init__(self, cache, ledger, **settings):
        self.cache, self.git = cache, GitStore(cache, ledger, GitSettings(**settings))

    def pin(self, url, ref=None, path=None):
        return asyncio.run(
            self.git.resolve(url if isinstance(url, Source) else Source.of(url, ref, path))
        )

    def tree(self, *where, **more):
        return asyncio.run(self.git.tree(self.pin(*where, **more)))

    def mirror(self, pin):
        return asyncio.run(self.git.mirror_with(pin))

    def why_no_push(self, *where):
        return asyncio.run(self.git.why_no_push(self.pin(*where)))

    def refusal(self, *where, **more):
        with pytest.raises(Unavailable) as caught:
            self.tree(*where, **more)
        return f"{caught.value.kind}: {caught.value}"


@pytest.fixture(scope="module")
def empty_ledger(tmp_path_factory):
    with closing(Ledger(tmp_path_factory.mktemp("ledger"), None)) as ledger:
        yield ledger


@pytest.fixture
def new_store(tmp_path, empty_ledger, monkeypatch):
    """Stores made in one test share a cache, as a host's do from one start to the next."""
    services.need("git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return lambda **settings: Store(tmp_path / "cache", empty_ledger, **settings)


@pytest.fixture
def servers(tmp_path):
    services.need("git")
    with ExitStack() as stack:
        yield [stack.enter_context(GitHttp(tmp_path / name)) for name in ("forge", "elsewhere")]


@pytest.fixture
def server(servers):
    return servers[0]
