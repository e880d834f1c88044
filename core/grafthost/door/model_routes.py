"""The model APIs that the door speaks."""

import base64
import functools
import struct
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from grafthost.door import model_calls
from grafthost.door.dialects.anthropic import Messages
from grafthost.door.dialects.base import Dialect
from grafthost.door.dialects.chat_completions import ChatCompletions
from grafthost.door.dialects.gemini import GenerateContent
from grafthost.door.dialects.responses import Responses
from grafthost.door.models import Json
from grafthost.door.recollections import recollection_of
from grafthost.door.replies import Reply
from grafthost.door.requests import admit, refusal, visit_of
from grafthost.door.visit import Visit
from grafthost.errors import GraftError, NotFound

Serve = Callable[[type[Dialect], Request], Awaitable[Response]]


def _route(path: str, api: type[Dialect], serve: Serve) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await serve(api, request)
        except GraftError as error:
            return refusal(error, api.error(error))

    return Route(path, endpoint, methods=["POST"])


async def _translate(api: type[Dialect], request: Request, given: Json) -> tuple[Visit, Dialect]:
    visit, body = await admit(request)
    async with model_calls.translating(visit, body):
        return visit, api(body | given, recollection_of(visit))


async def _converse(api: type[Dialect], request: Request, **given: object) -> Response:
    visit, dialect = await _translate(api, request, given)
    reply = model_calls.chat(visit, dialect.chat)
    if not dialect.chat.get("stream"):
        return JSONResponse(dialect.whole(await reply.completion()))
    await reply.head()  # so that an early failure gets a status of its own
    return StreamingResponse(_events(dialect, reply), media_type="text/event-stream")


async def _events(dialect: Dialect, reply: Reply) -> AsyncIterator[str]:
    try:
        async for event in dialect.stream(reply):
            yield event
    except GraftError as error:
        yield dialect.interruption(error)


async def _count(field: str, api: type[Dialect], request: Request, **given: object) -> Response:
    visit, dialect = await _translate(api, request, given)
    return JSONResponse({field: await model_calls.count_tokens(visit, dialect.chat)})


async def _gemini(api: type[Dialect], request: Request) -> Response:
    model, _, method = request.path_params["call"].rpartition(":")
    if method == "generateContent":
        return await _converse(api, request, model=model, stream=False)
    if method == "countTokens":
        return await _count("totalTokens", api, request, model=model, stream=False)
    if method != "streamGenerateContent":
        raise NotFound(f"the door does not serve {request.url.path}")
    if request.query_params.get("alt") != "sse":
        raise GraftError("the door streams only server-sent events: add ?alt=sse")
    return await _converse(api, request, model=model, stream=True)


async def _embeddings(request: Request) -> Response:
    visit, body = await admit(request)
    response = await model_calls.embed(visit, body)
    if body.get("encoding_format") == "base64":
        packed = [each | {"embedding": _pack(each["embedding"])} for each in response["data"]]
        return JSONResponse(response | {"data": packed})
    return JSONResponse(response)


def _pack(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


async def _models(request: Request) -> Response:
    names = (await visit_of(request)).models.catalogue.listed()
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "graft"} for name in names]
    return JSONResponse({"object": "list", "data": listed})


async def _chat(request: Request) -> Response:
    """For the `host` object, whose streams go to whoever is watching the run."""
    visit, body = await admit(request)
    reply = model_calls.chat(visit, body)
    if body.get("stream"):
        async for text in reply.words():
            visit.emit(text)
    return JSONResponse(await reply.completion())


async def _warm_up(request: Request) -> Response:
    """Lets a warm parent exercise its client's code. No model is called."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return JSONResponse({"object": "chat.completion", "choices": [choice], "usage": usage})


_count_input = functools.partial(_count, "input_tokens")
ROUTES = [
    Route("/graft/chat", _chat, methods=["POST"]),
    _route("/v1/chat/completions", ChatCompletions, _converse),
    _route("/v1/responses", Responses, _converse),
    _route("/v1/responses/input_tokens", Responses, _count_input),
    _route("/v1/messages", Messages, _converse),
    _route("/v1/messages/count_tokens", Messages, _count_input),
    *(
        _route(f"/{version}/models/{{call:path}}", GenerateContent, _gemini)
        for version in ("v1", "v1beta", "v1alpha")
    ),
    Route("/v1/embeddings", _embeddings, methods=["POST"]),
    Route("/v1/models", _models),
    Route("/warm-up/chat/completions", _warm_up, methods=["POST"]),
]
