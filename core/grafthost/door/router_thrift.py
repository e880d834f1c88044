"""Spares the Router's process LiteLLM's own bookkeeping, which Graft's journal makes needless."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.types.utils import CallTypes

from grafthost.door.router_actions import Json

UNPRICED = -1.0  # LiteLLM puts no cost below zero in an answer, and looks for the cause of a zero


class Thrift(CustomLogger):
    """LiteLLM then neither prices an answer nor logs it. Failures, which cause cooldowns, stay."""

    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: CallTypes | None
    ) -> None:
        with suppress(KeyError, AttributeError):  # a release without these is only slower
            record = kwargs["litellm_logging_obj"]
            record.defer_async_logging = True
            record.refuse_stream_success()
            record.record_route_cost(UNPRICED)


def anyone_listens(model_list: Iterable[Json]) -> bool:
    """Some of the Router's strategies and limits do, and a deployment may name a callback."""
    parameters = (name for each in model_list for name in each["litellm_params"])
    return bool(litellm.callbacks or litellm.success_callback) or any(
        "callback" in name for name in parameters
    )
