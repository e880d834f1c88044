"""A door that only ever answers from a journal: nothing is sent, paid for or recorded."""

from dataclasses import dataclass

from grafthost.approvals.holds import Hold
from grafthost.door.run_visit import RunVisit
from grafthost.door.visit import Act
from grafthost.ledger.tables import Call


@dataclass(eq=False, kw_only=True)
class DryVisit(RunVisit):
    async def _perform(self, call: Call, act: Act) -> Call:
        if call.kind == "once":
            await act(call)
        elif call.kind != "memory":  # a run that never began has no thread to recall
            self.wait(Hold("unanswered", describe(call), {}, call))
        return call


def describe(call: Call) -> str:
    request = call.request
    if call.kind == "http":
        return f"{request['method']} {request['url'][:300]} {request['body'][:300]}".strip()
    about = request.get("tool") or request.get("summary") or request.get("name")
    return f"{call.kind}: {about[:300]}" if about else f"a {call.kind} call"
