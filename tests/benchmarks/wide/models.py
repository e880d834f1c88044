"""Model calls, by agents and through `/v1`."""

import json
from functools import partial

from tests.benchmarks.wide.acts import AG_UI, COMMAND, PAGE, REST, V1, Act, scene
from tests.benchmarks.wide.bench import conversation, prose, streamed
from tests.support.models import call

LOOK_UP = '''
def look_up(number: int) -> str:
    """Finds an order."""
    return f"Order {number} was sent on Tuesday. " * 30
'''


def _in_each_api(bench, messages, **more):
    def send(path, key, **own):
        return "END" in bench.send(path, {"model": "balanced", key: messages(), **own, **more})

    yield Act(V1, "Chat completions", partial(send, "/v1/chat/completions", "messages"))
    yield Act(V1, "Responses", partial(send, "/v1/responses", "input"))
    yield Act(
        V1, "Anthropic's messages", partial(send, "/v1/messages", "messages", max_tokens=20_000)
    )


@scene("messages", 10, 100, 1_000)
def prompt(bench, size):
    bench.provider.play("END")
    yield from _in_each_api(bench, partial(conversation, size))
    agent = bench.agent(
        "return host.chat(event.payload['said'])['choices'][0]['message']['content']"
    )
    yield Act(
        REST, "`host.chat`", lambda: agent.output(payload={"said": conversation(size)}) == "END"
    )

    def embed():
        body = {"model": "embed", "input": [prose(400) for _ in range(size)]}
        return len(json.loads(bench.send("/v1/embeddings", body))["data"]) == size

    yield Act(V1, "Embeddings", embed)


@scene("tokens", 100, 1_000)
def answer(bench, size):
    bench.provider.play(streamed(size))
    yield from _in_each_api(bench, partial(conversation, 1), stream=True)
    agent = bench.agent("return host.ask(event.text, stream=True)")
    yield Act(AG_UI, "`host.ask`", lambda: "END" in bench.ag_ui(agent, conversation(1)))


@scene("tools", 10, 100)
def tools(bench, size):
    def tool(number):
        fields = {name: {"type": "string", "description": prose(80)} for name in "abcd"}
        schema = {"type": "object", "properties": fields, "required": ["a"]}
        return {"name": f"tool{number}", "description": prose(200), "parameters": schema}

    offered = [{"type": "function", "function": tool(number)} for number in range(size)]
    bench.provider.play(call("tool1", a="END"))
    yield Act(
        V1, "Offer them", lambda: "END" in bench.chat("balanced", conversation(1), tools=offered)
    )
    bench.provider.play("END")
    top = "".join(LOOK_UP.replace("look_up", f"tool{number}") for number in range(size))
    names = ", ".join(f"tool{number}" for number in range(size))
    agent = bench.agent(f"return host.ask(event.text, tools=[{names}])", top)
    yield Act(REST, "`host.ask`", lambda: agent.output(prose(400)) == "END")


@scene("tool calls", 2, 20)
def loop(bench, size):
    def script(request):
        done = sum(each["role"] == "tool" for each in request["messages"])
        return "END" if done == size else call("look_up", number=done)

    bench.provider.script = script
    agent = bench.agent("return host.ask(event.text, tools=[look_up])", LOOK_UP)
    yield Act(REST, "Run", lambda: agent.output(prose(400)) == "END")
    yield Act(AG_UI, "Run", lambda: "TOOL_CALL_RESULT" in bench.ag_ui(agent, conversation(1)))
    id, other = (agent.run(prose(400))["id"] for _ in range(2))
    yield Act(REST, "Its journal", lambda: len(bench.host.get(f"runs/{id}/calls")["items"]) > size)
    yield Act(COMMAND, "`inspect`", lambda: "END" in bench.host.cli("inspect", id))
    yield Act(PAGE, "The run", lambda: "END" in bench.page(f"/runs/{id}"))
    yield Act(PAGE, "Compare two", lambda: other in bench.page(f"/runs/{id}/compare", other=other))


@scene("calls", 10, 100)
def calls(bench, size):
    bench.provider.play("END")
    agent = bench.agent(f"return [host.ask(f'{{n}}: {{event.text}}') for n in range({size})]")
    yield Act(REST, "Run", lambda: agent.output(prose(400)) == ["END"] * size)
