import codecs
import itertools

import pytest

from grafthost.repair.rules import Case
from grafthost.repos.access import Access
from grafthost.repos.failures import Failure
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import Pin, Release, Source
from grafthost.settings.git import GitSettings
from tests.support.repos import Remote


@pytest.fixture
def broken(tmp_path):
    """Makes a real repo of the commits, of which the first is good and the last is broken."""
    numbers = itertools.count()

    def make(*commits, error="", kind="import", at=None, folder="", had=(), has=(), is_new=False):
        home = tmp_path / f"case {next(numbers)}"
        remote = Remote(home / "repo")
        source = Source.of(remote.url, path=folder)
        shas = [
            remote.commit({f"{folder}/{path}".lstrip("/"): text for path, text in files.items()})
            for files in commits
        ]
        good, bad = (Pin(source=source, commit=sha, branch="main") for sha in (shas[0], shas[-1]))
        mirror = Mirror(home / "mirrors", source, Access(GitSettings()))
        mirror.fetch(bad.commit)
        traceback = f'Traceback:\n  File "{at[0]}", line {at[1]}, in f\n{error}\n' if at else ""
        failure = Failure(
            kind=kind, message=error, traceback=traceback, packages=has, origin=bad, pins=(bad,)
        )
        last_good = None if is_new else Release(pins=(good,), packages=had)
        return Case(failure, remote.folder / folder, mirror, last_good)

    return make


@pytest.fixture(params=["plain", "windows"])
def saved(request):
    """Text as an editor saves it."""
    if request.param == "plain":
        return str.encode
    return lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
