"""What scenes share: a host, reached only as its users reach it, and inputs that never repeat."""

import itertools
import json
import random
import uuid
from contextlib import ExitStack

from tests.support import repos
from tests.support.models import Verbatim

WORDS = [
    "the",
    "export",
    "crashes",
    "when",
    "a",
    "file",
    "is",
    "empty",
    "and",
    "our",
    "customer",
    "in",
    "Zürich",
    "asked",
    "about",
    "invoice",
    "4711",
    "again",
    "after",
    "Tuesday",
    "so",
    "please",
    "check",
    "which",
    "release",
    "changed",
    "this",
    "before",
    "we",
    "answer",
    "them",
]
_chance, _numbers = random.Random(0), itertools.count()
_PROSE = " ".join(
    " ".join(_chance.choices(WORDS, k=14)) + ("." if line % 20 else f", says pat{line}@acme.org.")
    for line in range(1, 30_000)
)


def prose(characters):
    """No cache has seen it. It has an email address in about every 1,500 characters."""
    first = _chance.randrange(len(_PROSE) - characters)
    return f"Note {next(_numbers)}: {_PROSE[first : first + characters]}"[: characters - 1] + "."


def code(lines):
    own = next(_numbers)
    return "".join(f"def step_{own}_{n}(x): return x + {n}\n" for n in range(lines))


def modules(count):
    return {f"lib/part{n // 50}/module{n}.py": code(40) for n in range(count)}


def conversation(messages):
    """It begins and ends with the user."""
    roles = itertools.islice(itertools.cycle(["user", "assistant"]), messages | 1)
    return [{"role": role, "content": prose(400)} for role in roles]


def streamed(tokens):
    """A model's answer, with a chunk for each token. Its last word is END."""
    common = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    words = [*(f"{each} " for each in _chance.choices(WORDS, k=tokens - 1)), "END"]
    choices = [{"delta": {"content": word}} for word in words]
    choices.append({"delta": {}, "finish_reason": "stop"})
    return Verbatim([common | {"choices": [{"index": 0} | each]} for each in choices])


def new_id():
    return uuid.uuid4().hex


class Bench(ExitStack):
    """For one scene at one size. Its agents are removed at the end."""

    def __init__(self, host, provider):
        super().__init__()
        self.host, self.provider = host, provider
        self.callback(provider.reset)
        self.callback(self._remove_agents)

    def _remove_agents(self):
        for agent in self.host.get("agents", limit=1000)["items"]:
            self.host.api.delete(f"/api/agents/{agent['name']}").raise_for_status()

    def agent(self, body, top="", **options):
        agent = self.host.add(repos.agent(body, top, **options))
        assert not self.host.get(f"agents/{agent.name}")["problem"]
        return agent

    def page(self, path, **query):
        return _text(self.host.api.get(path, params=query))

    def send(self, path, body, **headers):
        return _text(self.host.api.post(path, json=body, headers=headers))

    def chat(self, model, messages, **more):
        return self.send("/v1/chat/completions", {"model": model, "messages": messages, **more})

    def ag_ui(self, agent, messages):
        said = [each | {"id": new_id()} for each in messages]
        body = {"threadId": new_id(), "runId": new_id(), "messages": said}
        events = self.send(f"/ag-ui/{agent.name}", body)
        assert "RUN_FINISHED" in events, events[-500:]
        return events

    def a2a(self, agent, method, text):
        message = {"messageId": new_id(), "role": "ROLE_USER", "parts": [{"text": text}]}
        body = _rpc(method, message=message)
        answer = self.send(f"/a2a/{agent.name}", body, **{"a2a-version": "1.0"})
        assert "TASK_STATE_COMPLETED" in answer, answer[-500:]
        return answer

    def mcp(self, method, **params):
        answer = self.send(
            "/mcp", _rpc(method, **params), accept="application/json, text/event-stream"
        )
        result = json.loads(answer.strip().rpartition("\ndata: ")[2])["result"]
        assert not result.get("isError"), result
        return json.dumps(result)

    def tool(self, name, /, **arguments):
        return self.mcp("tools/call", name=name, arguments=arguments)


def _rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _text(response):
    assert response.status_code == 200, f"{response.status_code} {response.text[:500]}"
    return response.text
