"""The part of a model call that costs money: which model it goes to, and whether it may."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from sqlmodel import Session

from grafthost.approvals import pauses
from grafthost.approvals.holds import Hold
from grafthost.budgets.shortfalls import OverBudget, Shortfall, Spent
from grafthost.door.meter import Attempt, Meter
from grafthost.door.models import KEY_REJECTED, Action, Json
from grafthost.door.visit import Visit
from grafthost.errors import Refused, Unavailable
from grafthost.ledger.journal import Usage
from grafthost.ledger.tables import Call, now
from grafthost.settings.models import DEFAULT
from grafthost.signals.alerts import raise_alert


def route(visit: Visit, requested: str | None, *, embedding: bool = False) -> Json:
    """An override is for chat alone: another model's vectors would match none that are stored."""
    override = None if embedding else visit.model_override or visit.policy.routes.model
    choices = {
        "override": override,
        "approved route": None if embedding else visit.approved_model,
        # Adapters put the manifest's model into each request.
        "task hint": None if requested == visit.model else requested,
        "role default": visit.model,
    }
    chosen_by, name = next(
        ((why, name) for why, name in choices.items() if name), ("global default", DEFAULT)
    )
    chosen = visit.models.choose(name, embedding=embedding)
    found: Json = chosen | {"requested": requested or name, "chosen_by": chosen_by}
    spares = [each for each in visit.fallbacks if each != chosen["model"]]
    return found | {"spares": spares} if spares and not (embedding or override) else found


async def spend(
    visit: Visit,
    call: Call,
    action: Action,
    request: Json,
    on_chunk: Callable[[Json], None] = lambda chunk: None,
) -> None:
    messages, began_after = request.get("messages"), visit.loops.steps_taken
    if messages:
        _check_for_a_loop(visit, call, messages)
    try:
        await _metered(visit, call, action, request, on_chunk)
    except Spent as spent:
        _ask_for_more(visit, call, spent.shortfall)
    if messages:
        visit.loops.note(messages, call.response, began_after)


async def count_agent_call(visit: Visit, call: Call) -> None:
    """Or agents that call each other would have no limit."""
    try:
        await visit.purse.count_agent_call()
    except Spent as spent:
        _ask_for_more(visit, call, spent.shortfall)


async def _metered(
    visit: Visit, call: Call, action: Action, request: Json, on_chunk: Callable[[Json], None]
) -> None:
    assert call.route
    request = request | {"model": call.route["model"]}
    if spares := call.route.get("spares"):
        request["fallbacks"] = [{request["model"]: spares}]
    meter = Meter(visit.purse, request, clock := asyncio.timeout(None))
    try:
        async with clock:
            reply = await visit.models.perform(action, request, on_chunk, meter)
        last = meter.attempts[-1]
        last.usage = Usage(**reply["usage"])
        call.route |= reply["route"]
    except TimeoutError:
        if meter.out_of_time:
            raise Spent(meter.out_of_time) from None
        raise Unavailable(
            "database", "the call was cut, as its time could not be reserved"
        ) from None
    finally:
        meter.stop()
        if meter.attempts:
            call.usage = meter.usage().model_dump()
            call.route["attempts"] = list(map(_account_of, meter.attempts))
            visit.purse.defer(partial(_conclude, visit, meter, dict(call.route)))
        await meter.give_back_unused()
    ends = [choice["finish_reason"] for choice in reply["response"].get("choices", ())]
    if last.ticket.shortfall and "length" in ends:  # nobody wants half an answer
        raise Spent(last.ticket.shortfall)
    call.response = reply["response"]


def _account_of(attempt: Attempt) -> Json:
    assert attempt.used
    return {
        "model": attempt.model,
        "failed_with": attempt.status,
        "max_tokens": attempt.max_tokens,
        "reserved": attempt.ticket.amount._asdict(),
        "charged": attempt.used._asdict(),
    }


def _conclude(visit: Visit, meter: Meter, route: Json, session: Session) -> None:
    meter.settle(session)

    def alert(kind: str, cause: str, message: str) -> None:
        agent, key = visit.agent.name if visit.agent else None, f"model {cause} {now().date()}"
        raise_alert(session, kind, team=visit.team, agent=agent, message=message, key=key)

    for model in {each.model for each in meter.attempts if each.status in KEY_REJECTED}:
        alert("credential", model, f"the provider rejected the key of the model {model!r}")
    if route.get("fallbacks"):
        failed, served = route["model"], route["served"]
        alert("model_fallback", f"{failed} {served}", f"{served!r} served, as {failed!r} failed")


def _check_for_a_loop(visit: Visit, call: Call, messages: list[Json]) -> None:
    if loop := visit.loops.continued_by(messages, visit.policy.budget.loop_repeats):
        calls = "model call" if loop.period == 1 else f"{loop.period} model calls"
        problem = f"it has made the same {calls} {loop.rounds} times, with the same results"
        request = f"Allow {loop.rounds} more rounds: {problem}"
        refusal = OverBudget(f"{problem}. See policy.budget.loop_repeats")
        _pause(visit, call, request, {"details": loop._asdict()}, refusal)


def _ask_for_more(visit: Visit, call: Call, shortfall: Shortfall) -> NoReturn:
    if shortfall.was_refused:
        raise shortfall.refusal()
    _pause(visit, call, shortfall.request(), shortfall.subject(), shortfall.refusal())


def _pause(
    visit: Visit, call: Call, request: str, subject: dict[str, Any], refusal: OverBudget
) -> NoReturn:
    call.error = str(refusal)  # with no kind, so that a replay makes the call again
    try:
        visit.wait(Hold(pauses.KIND, request, subject, call))
    except Refused:
        raise refusal from None
