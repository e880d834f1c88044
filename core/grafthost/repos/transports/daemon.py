"""A `git://` server, which knows of no credentials."""

from collections.abc import Iterator
from contextlib import contextmanager

from dulwich.client import GitClient, TCPGitClient

from grafthost.repos.remote import Remote
from grafthost.settings.git import GitSettings


class DaemonRemote(Remote):
    def __init__(self, url: str, settings: GitSettings) -> None:
        super().__init__(url)
        self._timeout = settings.timeout_seconds

    @contextmanager
    def _client(self, pushing: bool) -> Iterator[GitClient]:
        yield TCPGitClient(self.address.host, self.address.port, timeout=self._timeout)
