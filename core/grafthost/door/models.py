"""The host's models. The Router asks here before each attempt: first, retry or fallback."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Literal, Protocol

from grafthost.budgets.treasury import Treasury
from grafthost.common.concurrency import Background
from grafthost.door import provider_keys
from grafthost.door.model_names import ModelNames
from grafthost.door.router_link import Link
from grafthost.errors import Unavailable
from grafthost.guards.panel import Panel
from grafthost.ledger.tables import DEFAULT_TEAM
from grafthost.secrets import Secrets
from grafthost.secrets.inference import found_in
from grafthost.settings.models import ModelSettings

Json = dict[str, Any]
Action = Literal["complete", "embed", "count"]
KEY_REJECTED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
MAX_ERROR = 2_000
_USUAL_STATUSES = frozenset(each for each in HTTPStatus if each >= HTTPStatus.BAD_REQUEST)
log = logging.getLogger(__name__)


class ProviderError(Unavailable):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__("credentials" if status in KEY_REJECTED else "provider", message)
        self.status = HTTPStatus(status if status in _USUAL_STATUSES else HTTPStatus.BAD_GATEWAY)


class Gate(Protocol):
    def expect(self, tariff: Json, options: Json) -> None:
        """The first attempt will have these, unless the Router goes straight to a fallback."""

    async def admit(self, attempt: Json) -> Json:
        """The request's fields to change for this attempt. Raising ends the whole call."""

    def note_failure(self, status: int | None, *, is_free: bool) -> None: ...


class Models:
    def __init__(
        self, settings: ModelSettings, secrets: Secrets, treasury: Treasury, guards: Panel
    ) -> None:
        self.secrets, self.treasury, self.guards = secrets, treasury, guards
        self._background = Background()
        self._link: Link | None = None
        self._adopt(settings)

    async def perform(
        self,
        action: Action,
        request: Json,
        on_chunk: Callable[[Json], None] = lambda chunk: None,
        gate: Gate | None = None,
    ) -> Json:
        """The Router's reply: `response`, and where a model was called, `route` and `usage`."""
        link = self._connect()
        if gate and (terms := link.terms.get(request["model"])):
            gate.expect(**terms)
        with link.exchange() as (send, replies):
            send({"action": action, "request": request})
            while "response" not in (reply := await replies.get()) and "error" not in reply:
                if "chunk" in reply:
                    on_chunk(reply["chunk"])
                elif attempt := reply.get("attempt"):
                    keys = await provider_keys.look_up(
                        self.secrets, attempt["model"], attempt["references"]
                    )
                    send({"permit": keys | (await gate.admit(attempt) if gate else {})})
                elif gate:
                    gate.note_failure(**reply["failure"])
        if "error" in reply:
            said = self._without_keys(reply["error"])
            raise ProviderError(f"the model {request['model']!r} failed: {said}", reply["status"])
        return reply

    async def window(self, name: str) -> int | None:
        """The tokens that a prompt to this `model_name` may have, if that is known."""
        link = self._connect()
        await link.has_started.wait()
        return link.windows.get(name)

    async def start(self) -> None:
        if self.settings.model_list:
            self._connect()

    async def reconfigure(self, settings: ModelSettings) -> None:
        """Calls in flight end on the Router that they began on."""
        fields = ModelSettings.model_fields
        if all(getattr(settings, name) == getattr(self.settings, name) for name in fields):
            return
        self._adopt(settings)
        if self._link:
            self._link.retire()
            await self.start()

    async def close(self) -> None:
        await self._background.finish()

    def _adopt(self, settings: ModelSettings) -> None:
        self.settings, self.catalogue = settings, ModelNames(settings)
        self.names, self.choose = self.catalogue.chat, self.catalogue.choose
        for key in found_in(settings.model_dump(include={"model_list"})):
            self.secrets.remember(key)

    def _connect(self) -> Link:
        if self._link is None or not self._link.is_open:
            setup = {
                "settings": {"num_retries": 2, **self.settings.router_settings},
                "model_list": list(map(provider_keys.for_router, self.settings.model_list)),
            }
            self._link = Link(setup, lambda fault: log.error("%s", self._without_keys(fault)))
            self._background.start(self._link.run())
        return self._link

    def _without_keys(self, text: str) -> str:
        """Providers quote the key that they reject, and this text goes to the agent."""
        return self.secrets.redact(text, DEFAULT_TEAM)[:MAX_ERROR]  # whose secrets they may be
