"""What the Router's process does with a request. The host never imports this."""

import asyncio
from collections.abc import Callable
from typing import Any

import litellm

from grafthost.door import router_prices

Json = dict[str, Any]
OnChunk = Callable[[Json], None]


async def complete(router: Any, request: Json, on_chunk: OnChunk) -> Json:
    if not request.get("stream"):
        origin = response = await router.acompletion(**request)
        reported = bool(getattr(response, "usage", None) and response.usage.total_tokens)
    else:
        origin = await router.acompletion(**request, stream_options={"include_usage": True})
        chunks = []
        async for chunk in origin:
            chunks.append(chunk)
            on_chunk(chunk.model_dump(mode="json", exclude_none=True))
        # Given the call's record, it heeds `Thrift`. A long answer must not hold up other calls.
        response = await asyncio.to_thread(
            litellm.stream_chunk_builder,
            chunks,
            messages=request["messages"],
            logging_obj=origin.logging_obj,
        )
        # LiteLLM counts for itself where the provider does not, and says nothing.
        reported = any(getattr(chunk, "usage", None) for chunk in origin.chunks)
    if not reported:
        answered = _tokens({"messages": [each.message.model_dump() for each in response.choices]})
        response.usage = _usage(_tokens(request), answered)
    return _report(response, origin._hidden_params, reported)


async def embed(router: Any, request: Json, _: OnChunk) -> Json:
    response = await router.aembedding(**request)
    reported = bool(response.usage and response.usage.prompt_tokens)
    if not reported:
        response.usage = _usage(_tokens({"text": list(map(str, request["input"]))}), 0)
    return _report(response, response._hidden_params, reported)


async def count(router: Any, request: Json, _: OnChunk) -> Json:
    return {"response": await asyncio.to_thread(_tokens, request)}


ACTIONS = {"complete": complete, "embed": embed, "count": count}


def _report(response: Any, details: Json, reported: bool) -> Json:
    cost = router_prices.cost(details["model_id"], details["litellm_model_name"], response.usage)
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


def _tokens(request: Json) -> int:
    counter: Callable[..., int] = litellm.token_counter
    return counter(**{name: request.get(name) for name in ("text", "messages", "tools")})


def _usage(asked: int, answered: int) -> Any:
    return litellm.Usage(asked, answered, asked + answered)
