"""Deletes what the cache holds and nobody uses. All of it can be fetched or built again."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from grafthost.common import folders
from grafthost.settings.packages import PackageSettings

KINDS = ("trees", "environments", "wheels", "mirrors", "workers")
EVERY_SECONDS = 300
# A worker holds its folders. Other uses, such as a fetch or an install, end well within this.
GRACE_SECONDS = 3600
_BATCH = 2000


class Collector:
    def __init__(self, cache: Path, settings: PackageSettings) -> None:
        self._cache = cache
        self._settings = settings
        self._stamp = cache / "collected"  # shared by the processes that use this home

    def is_due(self) -> bool:
        """True for about one caller in each period."""
        with suppress(FileNotFoundError):
            if time.time() - self._stamp.stat().st_mtime < EVERY_SECONDS:
                return False
        self._cache.mkdir(exist_ok=True)
        self._stamp.touch()
        return True

    def collect(self) -> None:
        """Delete what is too old, and then the least lately used until the rest fits. Blocks."""
        for kind in KINDS:
            folders.remove_leftovers(self._cache / kind)
        used_at = dict(self._folders())
        newest_first = sorted(used_at, key=used_at.__getitem__, reverse=True)
        sizes = dict(_sizes(newest_first))
        excess = sum(sizes.values()) - (self._settings.cache_mb << 20)
        now = time.time()
        for folder in reversed(newest_first):
            expired = now - used_at[folder] > self._settings.cache_days * 86_400
            if (expired or excess > 0) and folders.discard(folder, now - GRACE_SECONDS):
                excess -= sizes.get(folder, 0)

    def _folders(self) -> Iterator[tuple[Path, float]]:
        for kind in KINDS:
            for folder in (self._cache / kind).glob("*/"):
                with suppress(FileNotFoundError):
                    if folder.is_dir() and not folder.suffix:
                        yield folder, folder.stat().st_mtime


def _sizes(paths: list[Path]) -> Iterator[tuple[Path, int]]:
    """du counts a file with several links for the first folder that has it: the last to go."""
    for start in range(0, len(paths), _BATCH):
        command = ["du", "-sk0", "--", *map(str, paths[start : start + _BATCH])]
        listed = subprocess.run(
            command, capture_output=True, text=True, check=False, env={"PATH": os.defpath}
        ).stdout
        for kilobytes, _, name in (line.partition("\t") for line in listed.split("\0")[:-1]):
            yield Path(name), int(kilobytes) << 10
