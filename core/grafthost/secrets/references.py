"""Reads references, within a time limit, and not more often than it must."""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import partial

from grafthost.common.concurrency import Shared
from grafthost.common.formats import suggest
from grafthost.errors import GraftError, Unavailable
from grafthost.secrets.stores import SecretStore
from grafthost.secrets.values import as_meant
from grafthost.settings.secrets import SecretSettings

MAX_REASON = 400


class References:
    def __init__(
        self, stores: Iterable[SecretStore], settings: SecretSettings, redact: Callable[[str], str]
    ) -> None:
        self._stores = {store.scheme: store for store in stores}
        self._settings = settings
        self._redact = redact
        self._cache: dict[str, tuple[float, str]] = {}
        self._reading: Shared[str] = Shared()

    async def value(self, reference: str) -> str:
        good_until, value = self._cache.get(reference, (0, ""))
        if time.monotonic() < good_until:
            return value
        return await self._reading.join(reference, partial(self.read, reference))

    async def read(self, reference: str) -> str:
        scheme, _, path = reference.partition("://")
        if not (path and path.isprintable()):  # it may be the secret itself, so do not repeat it
            raise GraftError("a reference looks like env://NAME or op://VAULT/ITEM/FIELD")
        if scheme not in self._stores:
            raise GraftError(f"there is no store {scheme!r}; {suggest(scheme, self._stores)}")
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                value = as_meant(await self._stores[scheme].read(path))
        except TimeoutError:
            reason = f"no answer came in {self._settings.timeout_seconds:g} s; is it locked?"
        except GraftError as error:
            reason = self._redact(str(error))[:MAX_REASON]
        else:
            self._cache[reference] = time.monotonic() + self._settings.cache_seconds, value
            return value
        raise Unavailable("secret", f"cannot read {reference}: {reason}")

    def last_read(self, reference: str) -> str | None:
        return self._cache[reference][1] if reference in self._cache else None
