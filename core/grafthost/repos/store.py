"""From a source to a commit, and from a commit to a folder."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from grafthost.common.concurrency import Shared
from grafthost.common.folders import build_once, digest
from grafthost.errors import Unavailable
from grafthost.ledger import agents
from grafthost.ledger.database import Ledger
from grafthost.repos.access import Access, off_the_loop
from grafthost.repos.credentials import Login, Remember
from grafthost.repos.heads import Heads
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import UNCOMMITTED, Pin, Source
from grafthost.settings.git import GitSettings
from grafthost.settings.policy import Team


class GitStore:
    def __init__(
        self,
        cache: Path,
        ledger: Ledger,
        settings: GitSettings,
        teams: Mapping[str, Team] | None = None,
        remember: Remember | None = None,
    ) -> None:
        self._settings = settings
        self._mirrors, self._trees = cache / "mirrors", cache / "trees"
        self._ledger = ledger
        self._access = Access(settings, teams, remember)
        self._heads = Heads(self._access, self._mirrors, settings.fresh_seconds)
        self._layouts: Shared[Path] = Shared()
        self._latest: dict[Source, tuple[str, Path]] = {}  # a commit, and a folder to share files

    def mirror(self, source: Source) -> Mirror:
        """For work on what is already here. To fetch or push, use `mirror_with`."""
        return Mirror(self._mirrors, source, self._access)

    async def resolve(self, source: Source) -> Pin:
        """The source's commit, by a ref check begun after this call or within `fresh_seconds`."""
        return await self._heads.resolve(source)

    def expire(self, urls: Collection[str]) -> None:
        """Make the next event check the refs of these repos and of their skills."""
        self._heads.expire(urls)

    def is_trusted(self, source: Source) -> bool:
        """May the operator's credentials be used for it?"""
        return self._access.is_trusted(source)

    def login(self, team: str, url: str) -> Login:
        return Login(url, self._access.settings_of(team), self._access.remember)

    async def why_no_push(self, pin: Pin) -> str | None:
        """None if the remote would let Graft begin a push. Nothing is changed there."""
        if pin.source.ref == UNCOMMITTED:
            return "it is uncommitted work, so no branch can take a patch"
        if pin.branch is None:
            return "it is pinned to a tag or commit, so no branch can take a patch"
        try:
            await off_the_loop(self._access.to(pin.source).check_push)
        except Unavailable as error:
            return str(error)
        return None

    async def tree(self, pin: Pin) -> Path:
        """The commit's files. Nothing writes to this folder."""
        source = pin.source
        # By team, or to name another team's commit would be to read it.
        if (plain := self._trees / f"{pin.commit}-{source.team}").exists():
            return plain
        # Which attachments a commit gets depends on who asks, and for which folder.
        own = self._trees / digest(pin.commit, source.team, source.url, source.path)[:40]
        if own.exists():
            return own

        async def lay_out() -> Path:
            mirror = await self.mirror_with(pin)
            if kept := await self._ledger.read(agents.snapshot, _attachments_of(pin), source.team):
                await asyncio.to_thread(mirror.unpack, kept, of_attachments=True)
            has_any = await off_the_loop(
                mirror.fetch_attachments, pin.commit, self._settings.lfs_mb
            )
            fill = partial(mirror.lay_out, pin.commit, like=self._latest.get(source))
            return await asyncio.to_thread(build_once, own if has_any else plain, fill)

        # Only one laid out since the start lends its files: a power cut may have emptied another's.
        if (tree := await self._layouts.join(own, lay_out)) == plain:
            self._latest[source] = pin.commit, plain
        return tree

    async def mirror_with(self, pin: Pin) -> Mirror:
        """The pin's mirror, refilled from the ledger or the remote if it has lost the commit."""
        mirror = Mirror(self._mirrors, pin.source, self._access)
        if not await asyncio.to_thread(mirror.has, pin.commit):
            if pack := await self._ledger.read(agents.snapshot, pin.commit, pin.source.team):
                await asyncio.to_thread(mirror.unpack, pack)
            else:
                await off_the_loop(mirror.fetch, pin.commit)
        return mirror

    async def packs(self, *pins: Pin) -> dict[str, bytes]:
        """What the ledger must keep for the pins to outlive both the cache and the remote."""
        packs = {}
        for pin in pins:
            mirror = await self.mirror_with(pin)
            packs[pin.commit], attached = await asyncio.to_thread(mirror.pack, pin.commit)
            if attached:
                packs[_attachments_of(pin)] = attached
        return packs


def _attachments_of(pin: Pin) -> str:
    return digest(pin.source.url, pin.commit)
