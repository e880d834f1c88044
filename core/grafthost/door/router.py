"""The host's one LiteLLM Router, as a process of its own.

Importing LiteLLM takes seconds and each call costs milliseconds of CPU, none of which should hold
up the host. Requests and replies are JSON lines on the socket that is standard input.
"""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

import litellm
import uvloop

Json = dict[str, Any]


async def serve() -> None:
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0), limit=1 << 30)
    litellm.suppress_debug_info = True
    litellm.drop_params = True  # a fallback may not know a parameter that the first model did
    router = litellm.Router(**json.loads(await reader.readline()))
    calls: dict[int, asyncio.Task[None]] = {}

    async def answer(id: int, request: Json) -> None:
        def send(reply: Json) -> None:
            writer.write(json.dumps({"id": id, **reply}).encode() + b"\n")

        try:
            send(await complete(router, request, lambda chunk: send({"chunk": chunk})))
        except Exception as error:  # noqa: BLE001 - each provider raises its own
            send({"error": str(error), "status": getattr(error, "status_code", None)})
        finally:
            del calls[id]

    while line := await reader.readline():
        order = json.loads(line)
        if "request" in order:
            calls[order["id"]] = asyncio.create_task(answer(order["id"], order["request"]))
        elif abandoned := calls.get(order["id"]):
            abandoned.cancel()
    os._exit(0)  # the host is gone


async def complete(router: Any, request: Json, on_chunk: Callable[[Json], None]) -> Json:
    if not request.get("stream"):
        origin = response = await router.acompletion(**request)
        reported = bool(getattr(response, "usage", None) and response.usage.total_tokens)
    else:
        origin = await router.acompletion(**request, stream_options={"include_usage": True})
        chunks = []
        async for chunk in origin:
            chunks.append(chunk)
            on_chunk(chunk.model_dump(mode="json", exclude_none=True))
        response = litellm.stream_chunk_builder(chunks, messages=request["messages"])
        # LiteLLM counts for itself where the provider does not, and says nothing.
        reported = any(getattr(chunk, "usage", None) for chunk in origin.chunks)
    details = origin._hidden_params
    if not reported:
        _estimate_tokens(request, response)
    cost = _cost(details, response)
    headers = details.get("additional_headers", {})
    return {
        "response": response.model_dump(mode="json"),
        "route": {
            "served": headers.get("x-litellm-model-group"),
            "provider_model": details.get("litellm_model_name"),
            "retries": headers.get("x-litellm-attempted-retries"),
            "fallbacks": headers.get("x-litellm-attempted-fallbacks"),
        },
        "usage": {
            "input_tokens": response.usage.prompt_tokens,
            "output_tokens": response.usage.completion_tokens,
            "tokens_source": "reported" if reported else "estimated",
            "cost_usd": cost,
            "cost_source": "unknown" if cost is None else "estimated",
        },
    }


def _estimate_tokens(request: Json, response: Any) -> None:
    count: Any = litellm.token_counter
    asked = count(messages=request["messages"], tools=request.get("tools"))
    answered = count(messages=[choice.message.model_dump() for choice in response.choices])
    response.usage = litellm.Usage(asked, answered, asked + answered)


def _cost(details: Json, response: Any) -> float | None:
    """From the operator's prices or LiteLLM's list. LiteLLM itself calls an unpriced model free."""
    own = litellm.model_cost.get(details.get("model_id"), {})
    if own.get("input_cost_per_token") is not None:
        prices = {
            name: own.get(name, 0) for name in ("input_cost_per_token", "output_cost_per_token")
        }
        return litellm.completion_cost(response, custom_cost_per_token=prices)
    try:
        model = details["litellm_model_name"]
        return sum(litellm.cost_per_token(model, usage_object=response.usage)) or None
    except Exception:  # noqa: BLE001 - a plain Exception is how it says "not on the list"
        return None


if __name__ == "__main__":
    sys.exit(uvloop.run(serve()))
