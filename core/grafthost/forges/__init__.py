"""The forge that a repo is on: where a patch for it should go, and what its author is told."""

import asyncio
import logging
import ssl
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple
from urllib.parse import unquote

import httpx
from pydantic import BaseModel

from grafthost.common.addresses import Address
from grafthost.common.formats import suggest
from grafthost.errors import GraftError, Unavailable
from grafthost.forges.api import Api
from grafthost.forges.base import Forge, Status
from grafthost.forges.text import short_line
from grafthost.repos.access import off_the_loop
from grafthost.repos.sources import UNCOMMITTED, Pin, Source
from grafthost.repos.store import GitStore
from grafthost.repos.transports.web import ONLY_IF_SHARED
from grafthost.settings import Settings
from grafthost.settings.forges import ForgeSettings

STATUS_CHARACTERS = 140  # GitHub's limit, which is the lowest
log = logging.getLogger(__name__)


class Destination(BaseModel):
    """What approving a patch will do."""

    kind: Literal["push", "pull_request", "branch"]
    branch: str  # the one pushed to, or that which a new branch is meant for
    reason: str


class NoForge(GraftError):
    """The repo is on no forge that Graft can act on."""


class _Hosted(NamedTuple):
    forge: Forge
    settings: ForgeSettings


class Forges:
    def __init__(self, settings: Settings, git: GitStore, kinds: Sequence[type[Forge]]) -> None:
        self._git = git
        self._kinds = {each.kind: each for each in kinds}
        for named in settings.forges:
            if named.kind not in self._kinds:
                advice = suggest(named.kind, self._kinds)
                raise GraftError(f"`[[forges]]` has the unknown kind {named.kind!r}; {advice}")
        self._named = sorted(settings.forges, key=lambda each: -len(each.url))
        self._public = [
            ForgeSettings(kind=each.kind, url=each.public_url) for each in kinds if each.public_url
        ]

    async def close(self) -> None:
        if "_client" in vars(self):
            await self._client.aclose()

    async def of(self, source: Source) -> Forge:
        """Raises `NoForge`, saying what is missing."""
        return (await self._locate(source)).forge

    async def destination(self, origin: Pin, *, is_revert: bool) -> Destination:
        """Only reads. Raises if a patch has nowhere to go."""
        if origin.branch is None:
            return await self._for_pinned(origin)
        branch = origin.branch

        def to(kind: Literal["push", "pull_request"], reason: str) -> Destination:
            return Destination(kind=kind, branch=branch, reason=reason)

        try:
            forge, settings = await self._locate(origin.source)
        except NoForge as error:
            return to("push", str(error))
        if settings.always_pull_request:
            return to("pull_request", "the operator asks for pull requests on this forge")
        if is_revert:
            return to("pull_request", "a revert undoes someone's work, so they should see it")
        try:
            protected = await forge.is_protected(branch)
        except Unavailable as error:
            # A token that the API refuses can open no pull request. After an outage it can, and a
            # push with an administrator's token might slip past a protection.
            kind: Literal["push", "pull_request"] = (
                "pull_request" if error.kind == "forge" else "push"
            )
            return to(kind, f"it is not known whether {branch} is protected: {error}")
        if protected:
            return to("pull_request", f"{branch} is protected")
        return to("push", f"{branch} is not protected")

    async def report(self, pin: Pin, *, loads: bool, description: str) -> None:
        """Set the commit's status, if it is on a forge. A failure is only logged."""
        source = pin.source
        # Each agent of a repo has its own, so that one does not hide another's failure.
        name = short_line("/".join(filter(None, ["graft", source.path, source.entry])), 200)
        summary = short_line(description, STATUS_CHARACTERS)
        try:
            forge, settings = await self._locate(source)
            if settings.statuses:
                await forge.set_status(Status(pin.commit, pin.branch, name, loads, summary))
        except NoForge:
            pass
        except Exception as error:  # a forge may be a plugin
            unexpected = not isinstance(error, GraftError)
            log.warning("%s: no commit status was set: %s", pin, error, exc_info=unexpected)

    async def _for_pinned(self, origin: Pin) -> Destination:
        source = origin.source
        if source.ref == UNCOMMITTED:
            raise NoForge(f"{origin} is uncommitted work, so no branch can take a patch")
        try:
            await self._locate(source)
        except NoForge as error:
            raise NoForge(
                f"{origin} is pinned to a tag or commit, so no branch can take a patch, "
                f"and no pull request can be opened: {error}"
            ) from None
        default = await self._git.resolve(source.model_copy(update={"ref": None}))
        assert default.branch
        reason = f"the repo is pinned to {source.ref}; after the merge, move that pin"
        mirror = await self._git.mirror_with(origin)
        if not await asyncio.to_thread(mirror.descends_from, default.commit, origin.commit):
            reason += (
                f". It is not among the recent commits of {default.branch}, "
                "so the pull request may hold more than the patch"
            )
        return Destination(kind="pull_request", branch=default.branch, reason=reason)

    async def _locate(self, source: Source) -> _Hosted:
        if source.is_local:
            raise NoForge("the repo is a local one")
        address = Address.of(source.url)
        for settings in (*self._named, *self._public):
            if len(path := settings.path_of(address) or []) >= 2:
                break
        else:
            raise NoForge(f"no `[[forges]]` table names the server of {source.url}")
        if not self._git.is_trusted(source):
            raise NoForge(ONLY_IF_SHARED)
        web_url = source.url if address.is_http else f"{settings.url}/{'/'.join(path)}.git"
        login = self._git.login(source.team, web_url)
        if not login.name:
            await off_the_loop(login.renew)
        if not login.name and settings not in self._named:
            raise NoForge(f"`git.tokens` has no token for {web_url}")
        kind = self._kinds[settings.kind]
        api_url = settings.api_url or kind.api_url(settings.url)
        api = Api(self._client, api_url, login, bearer=kind.bearer)
        return _Hosted(kind(api, list(map(unquote, path))), settings)

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        """Made on first use, as reading the system's authorities would slow every command."""
        return httpx.AsyncClient(verify=ssl.create_default_context(), timeout=None)  # Api times it
