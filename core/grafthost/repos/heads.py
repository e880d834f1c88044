"""Which commit each ref names: asked of the remote, or for a while remembered."""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from grafthost.common.addresses import Address
from grafthost.common.concurrency import Shared
from grafthost.common.folders import digest
from grafthost.errors import Unavailable
from grafthost.repos.access import Access, off_the_loop
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import UNCOMMITTED, Pin, Source

# A remote that hangs would otherwise make every event wait for it.
SLOW_SECONDS, REST_SECONDS = 1, 30


class Head(NamedTuple):
    commit: str
    branch: str | None = None
    tip: str = ""  # what the ref points at, which may be a tag


class Unreachable(Unavailable):
    """The remote is down, and an earlier check left a commit that can stand in."""

    def __init__(self, cause: Unavailable, last_fetched: Pin) -> None:
        super().__init__(cause.kind, str(cause))
        self.last_fetched = last_fetched


class Heads:
    def __init__(self, access: Access, mirrors: Path, fresh_seconds: float) -> None:
        self._access, self._mirrors = access, mirrors
        self._fresh_seconds = fresh_seconds
        self._checks: Shared[Head | Unavailable] = Shared()
        self._latest: dict[Source, Head] = {}
        self._remembered: dict[Source, tuple[float, Head | Unavailable]] = {}  # until when, what
        self._asking: set[Source] = set()  # the checks under way whose answer may be remembered

    async def resolve(self, source: Source) -> Pin:
        ref = source.model_copy(update={"path": "", "entry": None})
        until, found = self._remembered.get(ref, (0, None))
        if found is None or until <= time.monotonic():
            found = await self._checks.join_next(ref, partial(self._check, ref))
        if isinstance(found, Head):
            return Pin(source=source, commit=found.commit, branch=found.branch)
        if found.kind in ("git", "not_found") and (last := self._last_fetched(ref)):
            raise Unreachable(found, Pin(source=source, commit=last.commit, branch=last.branch))
        raise Unavailable(found.kind, str(found))

    def expire(self, urls: Collection[str]) -> None:
        """Forget what is remembered of these repos and of their skills."""
        repos = {Address.of(url).repo for url in urls}
        for ref in {*self._remembered, *self._asking}:
            if ref.named_by in urls or Address.of(ref.url).repo in repos:
                self._remembered.pop(ref, None)
                self._asking.discard(ref)  # the remote may have answered before the push

    async def _check(self, ref: Source) -> Head | Unavailable:
        began = time.monotonic()
        until, found = self._remembered.get(ref, (0, None))
        if found is not None and until > began:  # by the check that this one waited for
            return found
        self._asking.add(ref)
        try:
            found = await off_the_loop(self._ask, ref)
            until = 0 if ref.ref == UNCOMMITTED else began + self._fresh_seconds
        except Unavailable as error:
            found, ended = error, time.monotonic()
            hung = error.kind == "git" and ended - began > SLOW_SECONDS
            until = ended + REST_SECONDS if hung and self._last_fetched(ref) else 0
        if ref in self._asking:
            self._asking.remove(ref)
            self._remembered[ref] = until, found
        return found

    def _ask(self, ref: Source) -> Head:
        mirror = Mirror(self._mirrors, ref, self._access)
        if ref.ref == UNCOMMITTED:
            if not Path(ref.url).is_dir():
                raise Unavailable("not_found", f"there is no folder at {ref.url}")
            return Head(mirror.record(Path(ref.url), None, "Uncommitted work"))
        tip, branch = self._access.to(ref).find_ref(ref.ref)
        latest = self._latest.get(ref)
        if latest is None or (latest.tip, latest.branch) != (tip, branch):
            latest = Head(mirror.fetch(tip), branch, tip)
            self._note(ref).write_text(json.dumps(latest))
            self._latest[ref] = latest
        return latest

    def _last_fetched(self, ref: Source) -> Head | None:
        with suppress(OSError, ValueError):  # the note may be cut short by a crash
            return self._latest.get(ref) or Head(*json.loads(self._note(ref).read_bytes()))
        return None

    def _note(self, ref: Source) -> Path:
        folder = Mirror(self._mirrors, ref, self._access).folder
        return folder / f"head-{digest(ref.ref, ref.named_by)[:32]}"
