"""A2A over JSON-RPC: a card for each agent, and its runs as tasks."""

import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import NoReturn

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict

from grafthost.common.folders import digest
from grafthost.common.formats import validate
from grafthost.decisions import Decision
from grafthost.errors import Busy, Conflict, GraftError, NotFound, Refused
from grafthost.ledger import exchanges
from grafthost.ledger.database import add
from grafthost.ledger.runs import ACTIVE, UNENDED
from grafthost.ledger.tables import Agent, Exchange, Role, Run
from grafthost.triggers.payloads import paragraphs
from grafthost.web.access import caller_of, host_of
from grafthost.web.api import inbox
from grafthost.web.api.common import agent_named
from grafthost.web.protocols import a2a_tasks, answers, calling

SOURCE = "a2a"
VERSIONS = ("1.0", "0.3")
MODES = ("text/plain", "application/json")
_ERRORS: dict[type[GraftError], type[errors.A2AError]] = {
    NotFound: errors.TaskNotFoundError,
    Refused: errors.InvalidRequestError,
    Busy: errors.InternalError,
}


async def card(request: Request) -> Response:
    agent = await agent_named(request, request.path_params["name"])
    base = host_of(request).settings.public_url or str(request.base_url)
    url, about = f"{base.rstrip('/')}/a2a/{agent.name}", calling.description(agent)
    bearer = a2a.HTTPAuthSecurityScheme(scheme="Bearer", description="From `graft token create`")
    made = a2a.AgentCard(
        name=agent.name,
        description=about,
        version=agent.head or "unknown",
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in VERSIONS
        ],
        capabilities=a2a.AgentCapabilities(streaming=True),
        security_schemes={"token": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"token": a2a.StringList()})],
        default_input_modes=MODES,
        default_output_modes=MODES,
        skills=[a2a.AgentSkill(id=agent.name, name=agent.name, description=about, tags=["graft"])],
    )
    return JSONResponse(agent_card_to_dict(made))


async def serve(request: Request) -> Response:
    tasks = Tasks(request, await agent_named(request, request.path_params["name"]))
    return await JsonRpcDispatcher(tasks, enable_v0_3_compat=True).handle_requests(request)


class Tasks(RequestHandler):
    def __init__(self, request: Request, agent: Agent) -> None:
        self._request, self._agent = request, agent

    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        run = await self._take(params.message)
        if run.status in ACTIVE and not params.configuration.return_immediately:
            run = await host_of(self._request).live.wait(run.id)
        return await a2a_tasks.task(self._request, run)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in a2a_tasks.updates(self._request, await self._take(params.message)):
            yield event

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in a2a_tasks.updates(self._request, await self._unended(params.id)):
            yield event

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        return await a2a_tasks.task(self._request, await self._run(params.id))

    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        run = await self._run(params.id)
        with _explained():
            calling.require(self._request, Role.CALLER, "aborting a run")
            try:
                run = await calling.abort(self._request, run)
            except Conflict as error:
                raise errors.TaskNotCancelableError(str(error)) from None
        return await a2a_tasks.task(self._request, run)

    async def on_list_tasks(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("tasks are runs: list them with GET /api/runs")

    async def on_get_extended_agent_card(
        self, params: object, context: ServerCallContext
    ) -> NoReturn:
        raise errors.UnsupportedOperationError("this agent has only the one card")

    async def _no_pushes(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_pushes
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_pushes

    async def _take(self, message: a2a.Message) -> Run:
        if not all(part.WhichOneof("content") in ("text", "data") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("an agent takes text and data, not files")
        text = paragraphs(*(part.text for part in message.parts))
        data = [MessageToDict(part.data) for part in message.parts if part.HasField("data")]
        with _explained():
            if message.task_id:
                return await self._answer(await self._run(message.task_id), message, text)
            context = message.context_id or secrets.token_hex(12)
            return await calling.submit(
                self._request,
                self._agent,
                SOURCE,
                [message.context_id, message.message_id, text, data],
                text=text,
                payload=data[0] if len(data) == 1 else data or None,
                thread=calling.own_thread(self._request, SOURCE, context),
            )

    async def _answer(self, run: Run, message: a2a.Message, text: str) -> Run:
        """A message can answer one question, however often it is sent. It approves nothing."""
        ledger = host_of(self._request).ledger
        pending = (await answers.wait_of(self._request, run)).approvals
        questions = {answers.mark(each): each for each in pending if each.kind == answers.QUESTION}
        asked = digest(SOURCE, run.id, caller_of(self._request).name, message.message_id, text)
        if seen := await ledger.read(exchanges.newest, asked):
            meant = seen[0].answered or ""
            if meant not in questions:
                return await self._run(run.id)
        else:
            await self._unended(run.id)
            if not questions:
                raise errors.UnsupportedOperationError(f"{run.id} has asked no question")
            named = MessageToDict(message.metadata).get(a2a_tasks.INTERRUPT)
            if (meant := str(named or next(iter(questions)))) not in questions:
                raise Conflict(f"{run.id} no longer asks that question; get the task again")
        calling.require(self._request, Role.REVIEWER, "answering a question")
        question = questions[meant]
        answer = validate(Decision, {"digest": question.digest, "comment": text}, "the answer")
        if not seen:  # before the decision, so that after a crash it still means this question
            await ledger.write(add, Exchange(run_id=run.id, asked=asked, answered=meant))
        await inbox.approve(self._request, question.id, answer)
        return await self._run(run.id)

    async def _run(self, id: str) -> Run:
        with _explained():
            return await calling.run_of(self._request, self._agent, id)

    async def _unended(self, id: str) -> Run:
        if (run := await self._run(id)).status not in UNENDED:
            raise errors.UnsupportedOperationError(f"{id} has already ended: it is {run.status}")
        return run


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except GraftError as error:
        raise _ERRORS.get(type(error), errors.InvalidParamsError)(str(error)) from None
