"""The door as an eval finds it. The case plays the world, and nothing is written outside."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from graft_worker.authoring.memories import Memories
from graft_worker.authoring.record import as_text
from grafthost.approvals.holds import Hold
from grafthost.door.dry_visit import describe
from grafthost.door.messages import HttpResponse
from grafthost.door.replay import Replay
from grafthost.door.run_visit import RunVisit
from grafthost.door.visit import Act, Visit
from grafthost.errors import Refused
from grafthost.grading.cases import Case
from grafthost.ledger import journal
from grafthost.ledger.tables import Call

UNRECORDED, UNANSWERED = "unrecorded", "unanswered"  # kinds of hold
REJECTED = "a reviewer rejected the call"
# These are really done, unless they write. Any other kind is never done.
_READS = ("model", "embedding", "token_count", "http", "mcp")
_FOR_A_PERSON = {"approval": "approvals", "tool": "approvals", "question": "answers"}
_TABLES = {"http": "http", "mcp": "mcp", "agent": "agents"}  # in which a case may answer


@dataclass(eq=False, kw_only=True)
class TapedVisit(Visit):
    """With a recording, that answers every call, and nothing is sent or paid for."""

    recording: Replay | None

    def ask(
        self, kind: str, request: Any, act: Act, identity: Any = None, *, writes: bool = False
    ) -> asyncio.Task[Call]:
        act = partial(self._stand_in, act, writes)
        return super().ask(kind, request, act, identity, writes=writes)

    async def _stand_in(self, act: Act, writes: bool, call: Call) -> None:
        if self.recording is None:
            await act(call)
        elif not self._play_back(call):
            lacks = f"the recording lacks {describe(call)}; run it live to record it anew"
            self.wait(Hold(UNRECORDED, lacks, {}, call))

    def _play_back(self, call: Call) -> bool:
        if not (earlier := self.recording and self.recording.take(call.digest)):
            return False
        call.request, call.response, call.route = earlier.request, earlier.response, earlier.route
        if earlier.error:
            raise journal.error_of(earlier)
        return True


@dataclass(eq=False, kw_only=True)
class EvalVisit(TapedVisit, RunVisit):
    case: Case

    def __post_init__(self) -> None:
        given = self.case.given
        self._decisions = {name: iter(given.get(name, ())) for name in _FOR_A_PERSON.values()}
        memories = Memories()
        memories.teach(given.get("lessons", ()))
        self._memory = memories.routes(self.thread, {})

    async def _stand_in(self, act: Act, writes: bool, call: Call) -> None:
        if call.kind == "once":
            await act(call)
        elif call.kind == "memory":
            self._use_memory(call)
        elif call.kind in _FOR_A_PERSON:
            self._decide(call)
        elif self._answer_from_the_case(call):
            call.route = {"summary": f"{describe(call)} (answered by the eval, and not sent)"}
        elif call.kind in _READS and not writes:
            await super()._stand_in(act, writes, call)
        else:
            table = _TABLES.get(call.kind)
            advice = f"name it in the case's {table}" if table else "an eval cannot use one"
            self.wait(Hold(UNANSWERED, f"nothing answers {describe(call)}; {advice}", {}, call))

    def _use_memory(self, call: Call) -> None:
        """A thread always starts empty."""
        if note := call.request.get("remember"):
            self._memory["remember"](note)
        elif (search := call.request.get("search")) and not self._play_back(call):
            call.response = self._memory["search_memory"](search)

    def _decide(self, call: Call) -> None:
        call.response = next(self._decisions[_FOR_A_PERSON[call.kind]], None)
        if call.response is None:
            self.wait(Hold(call.kind, call.request["summary"], {}, call))
        if call.kind == "tool" and not call.response:
            raise Refused(REJECTED)

    def _answer_from_the_case(self, call: Call) -> bool:
        answers, asked = self.case.given.get(_TABLES.get(call.kind, ""), {}), call.request
        match call.kind:
            case "http" if (line := f"{asked['method']} {asked['url']}") in answers:
                call.response = HttpResponse(status=200, body=as_text(answers[line])).model_dump()
            case "mcp" if asked["tool"] in answers:
                text = as_text(answers[asked["tool"]])
                call.response = {"content": [{"type": "text", "text": text}]}
            case "agent" if asked["name"] in answers:
                call.response = answers[asked["name"]]
            case _:
                return False
        return True
