"""A model call, from the door's check to the Router's answer."""

import asyncio
from collections.abc import Callable
from typing import Any

from grafthost.door.chat import ChatRequest
from grafthost.door.models import DEFAULT, Json
from grafthost.door.visit import Visit
from grafthost.ledger.journal import Usage
from grafthost.ledger.tables import Call


def chat(visit: Visit, body: Any, on_chunk: Callable[[Json], None]) -> asyncio.Task[Call]:
    async def act(call: Call) -> None:
        request = ChatRequest.admit(body)
        call.route = visit.models.choose(request.model or visit.model or DEFAULT)
        visit.count_model_call()
        call.usage = Usage().model_dump()  # unknown until the provider answers
        sent = {**request.for_router(), "model": call.route["model"]}
        reply = await visit.models.complete(sent, on_chunk)
        call.response, call.route = reply["response"], call.route | reply["route"]
        call.usage = Usage(**reply["usage"]).model_dump()

    return visit.ask("model", body, act)
