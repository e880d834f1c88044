"""An operator's work. These scenes come last, as the audit log and the backup hold all the others."""

from tests.benchmarks.wide.acts import COMMAND, MCP, PAGE, REST, Act, scene
from tests.benchmarks.wide.bench import new_id, prose
from tests.support import repos


@scene("agents", 5, 50)
def fleet(bench, size):
    host, url = bench.host, bench.host.remote(repos.agent()).url
    names = [f"agent-{new_id()[:8]}" for _ in range(size)]
    file, last = host.folder / "fleet.toml", names[-1]
    table = '[agents.{}]\nurl = "{}"\nschedules = [{{ cron = "0 9 1 1 *" }}]\n'
    file.write_text("".join(table.format(name, url) for name in names))
    yield Act(COMMAND, "`apply`", lambda: last in host.cli("apply", file), once=True)
    yield Act(COMMAND, "`apply` again", lambda: host.cli("apply", file))
    yield Act(COMMAND, "`agents`", lambda: "agent-" in host.cli("agents"))
    yield Act(COMMAND, "`budgets`", lambda: host.cli("budgets"))
    yield Act(REST, "List", lambda: len(host.get("agents", limit=size)["items"]) == size)
    yield Act(MCP, "List tools", lambda: last in bench.mcp("tools/list"))
    for page in ("Agents", "Runs", "Chat", "Overview"):
        yield Act(PAGE, page, lambda page=page: page in bench.page(f"/{page.lower()}"))


@scene("secrets", 10, 100)
def secrets(bench, size):
    host, names = bench.host, [f"KEY_{n}" for n in range(size)]
    bench.provider.play("END")
    agent = bench.agent("return host.ask(event.text)")

    def store(name):
        bench.callback(host.api.delete, f"/api/secrets/{name}")
        return host.api.put(f"/api/secrets/{name}", json={"value": new_id()}).is_success

    yield Act(REST, "Store them", lambda: all(map(store, names)), once=True)
    yield Act(REST, "A run with a model call", lambda: agent.output(prose(2_000)) == "END")
    yield Act(PAGE, "Secrets", lambda: "KEY_" in bench.page("/settings/secrets"))


@scene("host, after the other scenes", 1)
def upkeep(bench, _):
    host, folder = bench.host, bench.host.folder / new_id()
    yield Act(COMMAND, "`--help`", lambda: "serve" in host.cli("--help"))
    yield Act(COMMAND, "`new`", lambda: host.cli("new", "coded-agent", folder), once=True)
    yield Act(COMMAND, "`doctor`", lambda: "database" in host.cli("doctor"))
    yield Act(COMMAND, "`audit verify`", lambda: host.cli("audit", "verify"))

    def back_up():
        host.cli("backup", file := folder / "backup")
        return file.stat().st_size

    yield Act(COMMAND, "`backup`", back_up, once=True)
    yield Act(PAGE, "Audit", lambda: "Audit" in bench.page("/settings/audit"))
    yield Act(REST, "OpenAPI", lambda: host.get("openapi.json")["paths"])
