"""AG-UI: a front end starts a run, answers its interrupts, or takes up a stream that it lost."""

from collections.abc import AsyncIterator
from http import HTTPStatus

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from grafthost.common.formats import Strict, validate
from grafthost.decisions import Decision
from grafthost.door.requests import body_of
from grafthost.errors import GraftError
from grafthost.ledger.runs import UNENDED
from grafthost.ledger.tables import Agent, Approval, Role, Run
from grafthost.web.api import inbox
from grafthost.web.api.common import agent_named
from grafthost.web.protocols import answers, calling
from grafthost.web.protocols.ag_ui_events import Place, Teller
from grafthost.web.protocols.streams import UNBUFFERED, kept_alive

SOURCE = "ag-ui"


class Answer(Strict):
    answer: str = Field(min_length=1, max_length=100_000)


class Verdict(Strict):
    approved: bool = Field(strict=True)
    comment: str | None = Field(None, max_length=100_000)


async def serve(request: Request) -> Response:
    agent = await agent_named(request, request.path_params["name"])
    asked = validate(ui.RunAgentInput, await body_of(request), "the request")
    if last := request.headers.get("last-event-id"):
        place = Place.parse(last, "that Last-Event-ID")
        await calling.run_of(request, agent, place.run_id)
    elif asked.resume:
        place, *_ = [await _resume(request, agent, entry) for entry in asked.resume]
    else:
        place = Place((await _start(request, agent, asked)).id)
    if place.is_end:
        return Response(status_code=HTTPStatus.NO_CONTENT)

    async def encoded() -> AsyncIterator[str]:
        encoder = EventEncoder()
        async for event in Teller(request, asked, place).events(is_begun=bool(last)):
            yield f"id: {place}\n{encoder.encode(event)}"

    headers = UNBUFFERED | {"graft-run": place.run_id}
    return StreamingResponse(kept_alive(encoded()), headers=headers, media_type="text/event-stream")


async def _start(request: Request, agent: Agent, asked: ui.RunAgentInput) -> Run:
    """The thread holds the earlier messages, so only the last is news."""
    if not (asked.messages and isinstance(message := asked.messages[-1], ui.UserMessage)):
        raise GraftError("an agent answers a user: the last message must have that role")
    parts = message.content
    if not isinstance(parts, str) and not all(isinstance(each, ui.TextPart) for each in parts):
        raise GraftError(calling.TEXT_ONLY)
    text = parts if isinstance(parts, str) else "\n\n".join(vars(each)["text"] for each in parts)
    given = asked.model_dump(mode="json", include={"context", "state", "forwarded_props"})
    return await calling.submit(
        request,
        agent,
        SOURCE,
        [asked.thread_id, asked.run_id, message.id, text],
        text=text,
        thread=calling.own_thread(request, SOURCE, asked.thread_id),
        payload={name: value for name, value in given.items() if value} or None,
    )


async def _resume(request: Request, agent: Agent, entry: ui.ResumeEntry) -> Place:
    """A request that was decided meanwhile, here or in the inbox, is left as it is."""
    where, _, mark = entry.interrupt_id.partition("/")
    approval_id, _, shown = mark.partition("/")
    place = Place.parse(where, "that interrupt's id")
    run = await calling.run_of(request, agent, place.run_id)
    pending = {each.id: each for each in (await answers.wait_of(request, run)).approvals}
    if entry.status == "cancelled" and run.status in UNENDED:
        if not (calling.may(request, Role.REVIEWER) and approval_id in pending):
            calling.require(request, Role.CALLER, "aborting a run")
        await calling.abort(request, run)
    elif approval := pending.get(approval_id):
        calling.require(request, Role.REVIEWER, f"{approval.id} is still pending. Deciding it")
        await _decide(request, approval, shown, entry.payload)
    return place


async def _decide(request: Request, approval: Approval, shown: str, payload: object) -> None:
    if approval.kind == answers.QUESTION:
        answer = validate(Answer, payload, "the interrupt's payload").answer
        verdict = Verdict(approved=True, comment=answer)
    else:
        verdict = validate(Verdict, payload, "the interrupt's payload")
    decide = inbox.approve if verdict.approved else inbox.reject
    decision = validate(Decision, {"digest": shown, "comment": verdict.comment}, "the interrupt")
    await decide(request, approval.id, decision)
