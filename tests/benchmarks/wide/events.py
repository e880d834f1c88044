"""Events going in, and output coming back."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmarks.wide.acts import (
    A2A,
    AG_UI,
    COMMAND,
    MCP,
    PAGE,
    REST,
    V1,
    WEBHOOK,
    Act,
    scene,
)
from tests.benchmarks.wide.bench import conversation, new_id, prose
from tests.support.host import deliver

LONGEST_ARGUMENT = 100_000  # Linux allows little more


def _said(text):
    return [{"role": "user", "content": text}]


@scene("characters", 2_000, 20_000, 200_000)
def texts(bench, size):
    agent = bench.agent("return event.text + 'END'")
    name, new = agent.name, partial(prose, size)
    yield Act(REST, "Run", lambda: agent.output(new()).endswith("END"))
    yield Act(V1, "Run", lambda: "END" in bench.chat(f"agent/{name}", _said(new())))
    yield Act(AG_UI, "Run", lambda: "END" in bench.ag_ui(agent, _said(new())))
    yield Act(A2A, "Run", lambda: "END" in bench.a2a(agent, "SendMessage", new()))
    yield Act(MCP, "Run", lambda: "END" in bench.tool(f"agent_{name}", text=new()))
    if size <= LONGEST_ARGUMENT:
        yield Act(COMMAND, "`run`", lambda: "END" in bench.host.cli("run", name, new()))
    id = agent.run(new())["id"]
    yield Act(PAGE, "The run", lambda: "END" in bench.page(f"/runs/{id}"))
    yield Act(MCP, "`scan_text`", lambda: "masked" in bench.tool("scan_text", text=new()))

    def rule():
        call = {"tool_name": "Write", "tool_input": {"file_path": "/a", "content": new()}}
        return bench.host.post("assistants/tool-calls", **call)["decision"]

    yield Act(REST, "An assistant's tool call", rule)


@scene("characters in each of 20 runs", 2_000, 20_000, 200_000)
def lists(bench, size):
    agent = bench.agent("return event.text")
    *_, id = (agent.run(prose(size), thread=new_id())["id"] for _ in range(20))
    name = agent.name
    yield Act(REST, "List runs", lambda: len(agent.listed("runs")) == 20)
    yield Act(REST, "List threads", lambda: len(agent.listed("threads")) == 20)
    yield Act(MCP, "`list_runs`", lambda: id in bench.tool("list_runs", agent=name))
    yield Act(COMMAND, "`runs`", lambda: id in bench.host.cli("runs", "--agent", name))
    yield Act(PAGE, "Runs", lambda: id in bench.page("/runs", agent=name))
    yield Act(PAGE, "The agent", lambda: id in bench.page(f"/agents/default/{name}"))


@scene("objects", 50, 500, 5_000)
def payload(bench, size):
    agent = bench.agent("return len(event.payload['items'])")
    hook, items = agent.hook(), [{"id": n, "title": prose(60), "open": True} for n in range(size)]
    yield Act(REST, "Run", lambda: agent.output(payload={"items": items, "id": new_id()}) == size)
    yield Act(
        WEBHOOK, "To its result", lambda: _results(bench, [_post(bench, hook, items)]) == {size}
    )


@scene("deliveries", 20, 200)
def burst(bench, size):
    hook = bench.agent("return 1").hook()

    def flood():
        with ThreadPoolExecutor(8) as senders:
            ids = list(senders.map(lambda _: _post(bench, hook, []), range(size)))
        return _results(bench, ids) == {1}

    yield Act(WEBHOOK, "To their results", flood, once=True)
    limit = ("--limit", size, "--json")
    yield Act(REST, "List them", lambda: len(bench.host.get("runs", limit=size)["items"]) == size)
    yield Act(COMMAND, "`runs`", lambda: json.loads(bench.host.cli("runs", *limit)))
    yield Act(COMMAND, "`logs`", lambda: bench.host.cli("logs"))
    yield Act(PAGE, "Overview", lambda: "Overview" in bench.page("/overview"))
    yield Act(REST, "Metrics", lambda: "graft_" in bench.page("/metrics"))


def _post(bench, hook, items):
    issue = {"number": int(new_id()[:8], 16), "title": "It crashes", "body": prose(400)}
    body = {"action": "opened", "issue": issue, "repository": {"full_name": "o/r"}, "items": items}
    return deliver(bench.host, hook, body).json()["run"]


def _results(bench, ids):
    return {bench.host.get(f"runs/{id}", wait=True)["output"] for id in ids}


@scene("pieces", 100, 1_000)
def emitted(bench, size):
    agent = bench.agent(f"for n in range({size}): host.emit(f'word{{n}} ')\nhost.emit('END')")
    name = agent.name
    yield Act(
        REST, "Follow", lambda: "END" in bench.page(f"/api/runs/{agent.start()['id']}/events")
    )
    yield Act(V1, "Stream", lambda: "END" in bench.chat(f"agent/{name}", _said("Go"), stream=True))
    yield Act(AG_UI, "Stream", lambda: "END" in bench.ag_ui(agent, _said("Go")))
    yield Act(A2A, "Stream", lambda: "END" in bench.a2a(agent, "SendStreamingMessage", "Go"))
    printer = bench.agent(f"for n in range({size}): print('line', n, flush=True)\nprint('END')")
    yield Act(REST, "Print them", lambda: "END" in printer.run()["log"])


@scene("turns", 5, 50)
def thread(bench, size):
    bench.provider.script = lambda request: f"{prose(400)} END"
    agent, id = bench.host.add({"instructions.md": "Be brief."}), f"chat/local/{new_id()}"
    for _ in range(size):
        agent.output(prose(400), thread=id)
    path = f"/chat/default/{agent.name}"
    yield Act(PAGE, "The chat", lambda: "END" in bench.page(path, thread=id))
    yield Act(REST, "One more", lambda: "END" in agent.output(prose(400), thread=id), once=True)
    history = partial(conversation, 2 * size)
    yield Act(V1, "A new history", lambda: "END" in bench.chat(f"agent/{agent.name}", history()))
    yield Act(AG_UI, "A new history", lambda: bench.ag_ui(agent, history()))
