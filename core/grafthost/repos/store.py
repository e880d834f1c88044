"""From a source to a commit, and from a commit to a folder."""

import asyncio
from pathlib import Path

from grafthost.concurrency import Shared
from grafthost.errors import Unavailable
from grafthost.folders import build_once
from grafthost.ledger import agents
from grafthost.ledger.database import Ledger
from grafthost.repos import remote
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import UNCOMMITTED, Pin, Source
from grafthost.settings.git import GitSettings


class GitStore:
    def __init__(self, cache: Path, ledger: Ledger, settings: GitSettings) -> None:
        self._settings = settings
        self._cache = cache
        self._ledger = ledger
        self._checks: Shared[tuple[str, str | None]] = Shared()
        self._layouts: Shared[Path] = Shared()
        self._latest: dict[tuple[str, str | None], tuple[str, str]] = {}  # → its tip, its commit

    def mirror(self, url: str) -> Mirror:
        return Mirror(self._cache / "mirrors", url)

    async def resolve(self, source: Source) -> Pin:
        """The source's commit, by a ref check that began after this call did."""
        commit, branch = await self._checks.join_next(
            (source.url, source.ref), lambda: asyncio.to_thread(self._check, source.url, source.ref)
        )
        return Pin(source=source, commit=commit, branch=branch)

    async def tree(self, pin: Pin) -> Path:
        """The commit's files. Nothing writes to this folder."""
        folder = self._cache / "trees" / pin.commit
        if folder.exists():
            return folder

        async def lay_out() -> Path:
            mirror = await self.mirror_with(pin)
            return await asyncio.to_thread(
                build_once, folder, lambda aside: mirror.lay_out(pin.commit, aside)
            )

        return await self._layouts.join(pin.commit, lay_out)

    async def mirror_with(self, pin: Pin) -> Mirror:
        """The pin's mirror, refilled from the ledger or the remote if it has lost the commit."""
        mirror = self.mirror(pin.source.url)
        if not await asyncio.to_thread(mirror.has, pin.commit):
            if pack := await self._ledger.read(agents.snapshot, pin.commit):
                await asyncio.to_thread(mirror.unpack, pack)
            else:
                await asyncio.to_thread(mirror.fetch, pin.commit)
        return mirror

    async def packs(self, *pins: Pin) -> dict[str, bytes]:
        return {
            pin.commit: await asyncio.to_thread((await self.mirror_with(pin)).pack, pin.commit)
            for pin in pins
        }

    def _check(self, url: str, ref: str | None) -> tuple[str, str | None]:
        if ref == UNCOMMITTED:
            if not Path(url).is_dir():
                raise Unavailable("not_found", f"there is no folder at {url}")
            return self.mirror(url).record(Path(url), None, "Uncommitted work"), None
        tip, branch = remote.find_ref(url, ref)
        if self._latest.get((url, ref), (None,))[0] != tip:
            self._latest[url, ref] = tip, self.mirror(url).fetch(tip)
        return self._latest[url, ref][1], branch
