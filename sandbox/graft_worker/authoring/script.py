"""Stands in for the door in a test: a model, and a person, who both follow a script."""

import base64
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pytest

from graft_worker.authoring.record import Json, Run, as_text

Reply = str | Json | list[Json]  # words, one tool call, or several at once


class Paused(BaseException):
    """Ends an attempt, as the host does when a run has to wait for a person."""


class Script:
    def __init__(
        self,
        model: Iterable[Reply],
        approvals: Iterable[bool],
        answers: Iterable[str],
        http: Mapping[str, Any],
        others: Mapping[str, Callable[[Json], Any]],
    ) -> None:
        self.run = Run()
        self.paused = self.decided = False
        self._replies = iter(model)
        self._decisions = {"approve": iter(approvals), "question": iter(answers)}
        self._responses = http
        self._kept: Json = {}
        self._numbers = itertools.count(1)
        self._journal: dict[tuple[str, int], str] = {}
        self._seen: Counter[str] = Counter()
        self._routes = {"chat": self._chat, "emit": self._emit, "http": self._http, **others}

    def replay(self) -> None:
        """Start another attempt. The calls of earlier ones are answered from the journal."""
        self._seen.clear()
        self.paused = False

    def knock(self, name: str, request: Json) -> Any:
        if self.paused:  # and the agent caught it
            raise Paused
        told = json.dumps([name, request.get("key") or request], sort_keys=True)
        request = json.loads(json.dumps(request))  # the caller may change its own
        if name == "recall":
            return self._kept.get(request["key"])
        if name == "keep":
            return self._kept.setdefault(request["key"], request)
        self._seen[told] += 1
        entry = (told, self._seen[told])
        if entry not in self._journal:
            if name in self._decisions:
                self._ask_a_person(name, request, entry)
            if name not in self._routes:
                pytest.fail(f"nothing answers {name}: pass door={{{name!r}: FUNCTION}} to run")
            self._journal[entry] = json.dumps(self._routes[name](request))
            self.run.remembered += [request["text"]] if name == "remember" else []
        return json.loads(self._journal[entry])

    def _ask_a_person(self, name: str, request: Json, entry: tuple[str, int]) -> None:
        self.run.asked.append(request)
        decision = next(self._decisions[name], None)
        self.paused, self.decided = True, decision is not None
        if self.decided:
            self._journal[entry] = json.dumps(decision)
        raise Paused

    def _emit(self, request: Json) -> None:
        self.run.emitted += request["text"]

    def _http(self, request: Json) -> Json:
        line = f"{request['method']} {request['url']}"
        if line not in self._responses:
            pytest.fail(f"nothing answers {line}: name it in http, with the body of its response")
        body = base64.b64decode(request["body"]).decode(errors="replace")
        self.run.sent.append({"to": line, "headers": dict(request["headers"]), "body": body})
        return {"status": 200, "headers": [], "body": as_text(self._responses[line])}

    def _chat(self, request: Json) -> Json:
        self.run.note_request(request)
        reply = next(self._replies, None)
        if reply is None:
            replayed = " A replay must repeat its requests exactly." if self.run.asked else ""
            pytest.fail(
                f"the script has no reply for model call {len(self.run.requests)}.{replayed}"
            )
        message: Json = {"role": "assistant", "content": None}
        if isinstance(reply, str):
            message["content"] = reply
            self.run.emitted += reply if request.get("stream") else ""
        else:
            calls = reply if isinstance(reply, list) else [reply]
            message["tool_calls"] = [self._call(each, request) for each in calls]
        self.run.note_reply(message)
        ending = "stop" if isinstance(reply, str) else "tool_calls"
        return {
            "id": f"chatcmpl-{len(self.run.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": request.get("model") or "scripted",
            "choices": [{"index": 0, "finish_reason": ending, "message": message}],
        }

    def _call(self, scripted: Json, request: Json) -> Json:
        tool = scripted["tool"]
        offered = [each["function"]["name"] for each in request.get("tools") or []]
        if tool not in offered:
            pytest.fail(f"the script calls {tool}, but the model was offered only {offered}")
        function = {"name": tool, "arguments": json.dumps(scripted.get("arguments", {}))}
        return {"id": f"call_{next(self._numbers)}", "type": "function", "function": function}
