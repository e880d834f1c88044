"""What a run asks of the host beside models: steps, requests, memory and people's decisions."""

from tests.benchmarks.wide.acts import COMMAND, MCP, PAGE, REST, Act, scene
from tests.benchmarks.wide.bench import new_id, prose
from tests.support.outside import Service


@scene("steps", 10, 100)
def journal(bench, size):
    steps = f"done = [host.once(f'step{{n}}', lambda: n) for n in range({size})]"
    agent = bench.agent(f"{steps}\nreturn len(done) if event.text else host.approve('Go on?')")
    yield Act(REST, "Run", lambda: agent.output("Go") == size)
    run = agent.run()
    yield Act(PAGE, "The run", lambda: "Go on?" in bench.page(f"/runs/{run['id']}"))
    yield Act(COMMAND, "`inspect`", lambda: run["id"] in bench.host.cli("inspect", run["id"]))
    yield Act(REST, "Approve, and replay", lambda: agent.resume(run)["output"], once=True)


def _sender(bench, request):
    """An agent that makes the request as often as its payload says."""
    url = bench.enter_context(Service()).url
    body = f"return [{request}.status_code for n in range(event.payload['times'])]"
    agent = bench.agent(body, f"URL = {url!r}")
    agent.grant(hosts={url: {"write": True}})
    return lambda times, text="": agent.output(text, payload={"times": times}) == [200] * times


@scene("requests", 5, 50)
def outward(bench, size):
    read = _sender(bench, "host.http('GET', f'{URL}/{n}')")
    yield Act(REST, "Reads", lambda: read(size))
    write = _sender(bench, "host.http('POST', URL, json=n)")
    yield Act(REST, "Writes", lambda: write(size))
    called = bench.agent("return 1").name
    caller = bench.agent(f"return sum(host.call_agent({called!r}, str(n)) for n in range({size}))")
    caller.grant(agents=[called])
    yield Act(REST, "Calls of an agent", lambda: caller.output() == size)


@scene("characters", 10_000, 100_000, 1_000_000)
def transfer(bench, size):
    write = _sender(bench, "host.http('POST', URL, json=event.text)")
    yield Act(REST, "A write, and its echo", lambda: write(1, prose(size)))


@scene("notes", 10, 100)
def memory(bench, size):
    agent = bench.agent("""
        for note in event.payload["notes"]:
            host.memory.remember(note, shared=True)
        return len(host.memory.search(event.text))
    """)
    name, notes = agent.name, {"notes": [prose(300) for _ in range(size)]}
    yield Act(REST, "Remember them", lambda: agent.output("export", payload=notes), once=True)
    yield Act(REST, "Search in a run", lambda: agent.output("export", payload={"notes": []}) == 5)
    yield Act(
        MCP,
        "`search_memory`",
        lambda: "export" in bench.tool("search_memory", agent=name, query="export"),
    )
    yield Act(COMMAND, "`memory`", lambda: "note" in bench.host.cli("memory", name, "export"))


@scene("requests", 10, 100)
def inbox(bench, size):
    agent = bench.agent("return host.approve('Refund it?', {'why': event.text})")
    runs = [agent.run(prose(400), thread=new_id())["id"] for _ in range(size)]
    waiting = agent.listed("approvals", status="pending", limit=size)
    newest = waiting[0]["id"]
    yield Act(REST, "List", lambda: len(agent.listed("approvals", limit=size)) == size)
    yield Act(MCP, "`list_approvals`", lambda: newest in bench.tool("list_approvals"))
    yield Act(COMMAND, "`review`", lambda: newest in bench.host.cli("review"))
    yield Act(PAGE, "Inbox", lambda: "Refund it?" in bench.page("/inbox"))

    def approve():
        items = [{"id": each["id"], "digest": each["digest"]} for each in waiting]
        bench.host.post("approvals/approve", items=items)
        return all(bench.host.get(f"runs/{id}", wait=True)["output"] for id in runs)

    yield Act(REST, "Approve all, to their results", approve, once=True)
    yield Act(PAGE, "History", lambda: "Refund it?" in bench.page("/inbox/history", q="Refund"))
