"""In the Router's process: no attempt leaves before the host has permitted it."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx
from litellm.integrations.custom_logger import CustomLogger
from litellm.types.utils import CallTypes

from grafthost.door.router_actions import Json
from grafthost.door.router_prices import tariff

# A deployment may set these where the request does not.
_OPTIONS = ("n", "max_tokens", "max_completion_tokens", "reasoning_effort")
_CALLS = (CallTypes.acompletion, CallTypes.aembedding)  # LiteLLM may nest others within them
_TIMEOUTS = (408, 504, 524)  # a proxy gave up, and the model may well have gone on
_TURNED_DOWN = {
    "BadRequestError": 400,
    "ContextWindowExceededError": 400,
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "RateLimitError": 429,
    "ServiceUnavailableError": 503,
}


@dataclass
class Line:
    """One call's way to the host, which heeds only the first word of each attempt's failure.

    Gemini's streams open after LiteLLM's hooks have run. That one was turned down shows only in
    the Router's notes at the next attempt, or in the call's own error.
    """

    send: Callable[[Json], None]
    permits: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    has_streamed: bool = False
    has_fallen_back: bool = False

    def pass_on(self, chunk: Json) -> None:
        self.has_streamed = True
        self.send({"chunk": chunk})

    def note_failure(self, error: Exception) -> None:
        status = getattr(error, "status_code", None)
        self.send({"failure": {"status": status, "is_free": _is_free(error)}})

    def note_earlier(self, failures: Sequence[Json]) -> None:
        status = _TURNED_DOWN.get(failures[-1]["exception_type"]) if failures else None
        if status and not self.has_streamed:
            self.send({"failure": {"status": status, "is_free": True}})

    def fail(self, error: Exception) -> None:
        if not (self.has_streamed or self.has_fallen_back):  # or it is not the last attempt's
            self.note_failure(error)
        self.send({"error": str(error), "status": getattr(error, "status_code", None)})


line: ContextVar[Line] = ContextVar("line")


class Gate(CustomLogger):
    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: CallTypes | None
    ) -> Json | None:
        if call_type not in _CALLS:
            return None
        own = line.get()
        own.note_earlier(kwargs["metadata"].get("previous_models", ()))
        own.has_fallen_back = bool(kwargs.get("fallback_depth"))
        attempt = {
            "model": kwargs["metadata"]["deployment_model_name"],
            **terms_of(kwargs["model_info"]["id"], kwargs),
            "references": kwargs["model_info"].get("graft_references", {}),
        }
        own.send({"attempt": attempt})
        # The provider's client must not retry by itself, unseen.
        return kwargs | await own.permits.get() | {"max_retries": 0}

    async def async_post_call_failure_deployment_hook(
        self,
        request_data: Mapping[str, object],
        exception: Exception,
        call_type: CallTypes | None,
        fallback_depth: int | None = None,
    ) -> None:
        if call_type in _CALLS:
            line.get().note_failure(exception)


def terms_of(id: str, parameters: Json) -> Json:
    """What decides the most that an attempt at this deployment can use."""
    options = {name: parameters[name] for name in _OPTIONS if parameters.get(name) is not None}
    return {"tariff": tariff(id, parameters["model"]), "options": options}


def _is_free(error: Exception) -> bool:
    """Whether the provider turned the request down, or never had it."""
    status = getattr(error, "status_code", None) or 500
    if status in _TIMEOUTS:
        return any(isinstance(cause, httpx.ConnectTimeout) for cause in _causes(error))
    unbilled = (httpx.HTTPStatusError, httpx.ConnectError)
    return 400 <= status < 500 or any(isinstance(cause, unbilled) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
