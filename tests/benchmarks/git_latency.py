"""Graft's git beside git's own, on a repo with long history and 10,000 files.

python -m tests.benchmarks.starts git
"""

import asyncio
import inspect
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from grafthost.ledger.database import Ledger
from grafthost.repos.mirror import DEPTH
from grafthost.repos.sources import Source
from grafthost.repos.store import GitStore
from grafthost.settings.git import GitSettings
from tests.support import forges
from tests.support.git_http import GitHttp

FILES, COMMITS, ROUNDS = 10_000, 5_000, 2
LINES = inspect.getsource(inspect).splitlines(keepends=True)


class History:
    """Each file is 80 lines of Python, and each commit but the first changes three."""

    def __init__(self, bare):
        self._bare, self._random, self._count = bare, random.Random(0), 0
        forges.run("git", "init", "--bare", "--initial-branch=main", bare)
        self._write([self._commit(range(FILES)), *(self._change() for _ in range(COMMITS - 1))])

    def push(self):
        self._write([self._change("from refs/heads/main^0\n")])

    def _change(self, parent=""):
        return self._commit(self._random.sample(range(FILES), 3), parent)

    def _commit(self, numbers, parent=""):
        self._count += 1
        told = f"commit refs/heads/main\ncommitter A <a@b> {self._count} +0000\ndata 0\n{parent}"
        for number in numbers:
            start = number % (len(LINES) - 80)
            text = f"# {number} in {self._count}\n{''.join(LINES[start : start + 80])}"
            path = f"part{number % 20}/topic{number % 500}/module{number}.py"
            told += f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        return told

    def _write(self, commits):
        command = ["git", "-C", self._bare, "fast-import", "--quiet"]
        subprocess.run(command, input="".join(commits).encode(), check=True)


async def git(*arguments):
    forges.run("git", *arguments)


async def clone(store, source):
    await store.tree(await store.resolve(source))


async def measure(folder, server, ledger):
    bare, seconds = server.folder / "large.git", defaultdict(lambda: ([], []))
    history = History(bare)

    async def race(label, *works):
        for times, work in zip(seconds[label], works, strict=True):
            began = time.perf_counter()
            await work
            times.append(time.perf_counter() - began)

    for way, url in {"HTTP": f"{server.url}/{bare.name}", "disk": bare.as_uri()}.items():
        source = Source.of(url)
        for _ in range(ROUNDS):
            place = Path(tempfile.mkdtemp(dir=folder))
            store, copy = GitStore(place, ledger, GitSettings()), place / "copy"
            shallow = git("clone", f"--depth={DEPTH}", url, copy)
            await race(f"Clone, from {way}", clone(store, source), shallow)
            history.push()
            await race(
                f"Fetch a commit, from {way}", store.resolve(source), git("-C", copy, "fetch")
            )
            pin = await store.resolve(source)
            beside = git("-C", copy, "worktree", "add", place / "next", pin.commit)
            await race("Lay that commit out in a new folder", store.tree(pin), beside)
    return {label: list(map(statistics.median, times)) for label, times in sorted(seconds.items())}


def table():
    with tempfile.TemporaryDirectory() as name, GitHttp(Path(name)) as server:
        ledger = Ledger(Path(name), None)
        medians = asyncio.run(measure(Path(name), server, ledger))
        ledger.close()
    yield f"{FILES:,} files and {COMMITS:,} commits", "Graft", "git", "Ratio"
    for label, (ours, theirs) in medians.items():
        yield label, f"{ours * 1000:,.0f} ms", f"{theirs * 1000:,.0f} ms", f"{ours / theirs:.1f}"
