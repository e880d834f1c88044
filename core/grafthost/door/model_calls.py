"""A model call, from the door's check to the Router's answer.

Whichever API the caller spoke, its request passes through here in OpenAI's chat form, and that is
the form which the journal keeps.
"""

import asyncio
import hmac
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from grafthost.common.folders import digest
from grafthost.door import marked_tools, suspicion
from grafthost.door.chat import DROPPED, ChatRequest, EmbeddingRequest
from grafthost.door.fitting import fit
from grafthost.door.models import Json
from grafthost.door.recollections import recollection_of
from grafthost.door.relay import Relay
from grafthost.door.replies import Reply
from grafthost.door.requests import result
from grafthost.door.screening import Screen, at_leisure, is_long
from grafthost.door.spending import route, spend
from grafthost.door.tries import until_sound
from grafthost.door.visit import Act, Visit
from grafthost.errors import GraftError
from grafthost.ledger.tables import Call


def chat(visit: Visit, body: Json) -> Reply:
    recollection = recollection_of(visit)
    manifest = {"prompt": visit.prompt} if visit.prompt else {}

    async def act(call: Call) -> None:
        request = ChatRequest.admit(body)
        call.route = route(visit, request.model) | manifest
        asked = request.for_router()
        recollection.restore_reasoning(asked["messages"])
        asked = await fit(visit, call, asked)
        screen = await _screen(visit, call, asked, visit.thread or visit.owner)
        findings = screen.report.get("injection", [])
        await suspicion.judge(visit, "messages[{place}]", asked["messages"], findings)
        # Every API's ids derive from this one, which a provider need not make unique.
        stamp = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        relay = Relay(screen.restorer, visit.redact, lambda chunk: reply.add(chunk | stamp))
        completion = await until_sound(visit, call, screen, relay)
        call.route["provider_id"] = completion["id"]
        call.response = completion | stamp

    async def conclude(call: asyncio.Future[Call]) -> Json:
        completion: Json = await result(call)
        recollection.keep_reasoning(completion)
        return await marked_tools.clear(visit, completion)

    # Clients put fresh ids in the fields that change no answer, and a replay must still match.
    identity = {name: value for name, value in body.items() if name not in DROPPED}
    reply = Reply(conclude(_ask(visit, "model", body, act, identity)), visit.redact)
    return reply


async def embed(visit: Visit, body: Json) -> Any:
    async def act(call: Call) -> None:
        request = EmbeddingRequest.admit(body)
        call.route = route(visit, request.model, embedding=True)
        # The same placeholders in every thread, or a search would not match what another stored.
        screen = await _screen(visit, call, request.for_router(), None)
        await spend(visit, call, "embed", screen.sent)

    return await result(_ask(visit, "embedding", body, act))


async def count_tokens(visit: Visit, body: Json) -> Any:
    """An estimate, for which no provider is asked."""

    async def act(call: Call) -> None:
        request = ChatRequest.admit(body)
        call.route = route(visit, request.model)
        sent = {**request.for_router(), "model": call.route["model"]}
        call.response = (await visit.models.perform("count", sent))["response"]

    return await result(_ask(visit, "token_count", body, act))


def rehearsal() -> Reply:
    """A reply with a little of everything, from no model."""
    call = {"id": "call", "type": "function", "function": {"name": "tool", "arguments": "{}"}}
    message = {"role": "assistant", "content": "Ready.", "tool_calls": [call]}
    completion = {
        "id": "chatcmpl-rehearsal",
        "object": "chat.completion",
        "created": 0,
        "model": "none",
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    }
    return Reply(asyncio.sleep(0, completion))


@asynccontextmanager
async def translating(visit: Visit, body: Json) -> AsyncIterator[None]:
    """A request that has no chat form is journalled as it came, with the reason."""
    try:
        yield
    except GraftError as error:
        refusal = error

        async def act(call: Call) -> None:
            raise refusal

        await asyncio.wait([_ask(visit, "model", body, act)])
        raise


def _ask(
    visit: Visit, kind: str, body: Json, act: Act, identity: Json | None = None
) -> asyncio.Task[Call]:
    """A replay is matched by the request as it came, but the journal never holds its secrets."""

    async def journal_and_act(call: Call) -> None:
        call.request = await visit.without_secrets(body)
        await act(call)

    return visit.ask(kind, {}, journal_and_act, identity or body)


async def _screen(visit: Visit, call: Call, request: Json, scope: str | None) -> Screen:
    whose = digest("placeholders", visit.team, visit.agent and visit.agent.id, scope)
    key = hmac.digest(visit.ledger.vault.signing_key, whose.encode(), "sha256")
    guards, policy, roles = visit.models.guards, visit.policy.guards, visit.suspect_roles
    screen = await at_leisure(
        is_long(request), Screen, guards, policy, visit.known, key, request, roles
    )
    call.guards = screen.report
    return screen
