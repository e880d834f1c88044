"""Lets hooks and tools be plain or async."""

import inspect
from collections.abc import Awaitable
from typing import Any


def settle(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    import asyncio  # plain agents never pay for it
    from concurrent.futures import ThreadPoolExecutor

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # An async agent is blocked in `host.ask`, so its loop cannot run this tool.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _wait_for(value)).result()
    return asyncio.run(_wait_for(value))


async def _wait_for(value: Awaitable[Any]) -> Any:
    return await value
