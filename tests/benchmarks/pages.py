"""How quickly pages answer with 200,000 runs stored, and how a 5,000-line diff fares in Chromium.

python3 infra/run.py python -m tests.benchmarks.pages [--postgresql] [answers] [diff]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Call, Run
from tests.benchmarks import meters
from tests.support import repos, services
from tests.support.browser import chromium, signed_in
from tests.support.host import Graft, eventually
from tests.support.models import Provider

RUNS, DAYS, LINES = 200_000, 29, 5000


def timed(host, act, times=1):
    """By the clock, and in the host's CPU time, which a busy machine disturbs less."""
    seconds, cpu = [], meters.cpu_clock(host.process.pid)
    for _ in range(times):
        began = time.perf_counter()
        act()
        seconds.append(time.perf_counter() - began)
    used = cpu() / times
    return f"{statistics.median(seconds) * 1000:.0f} ms, {used * 1000:.0f} ms of the host's CPU"


def fill(host, real):
    """Copies of a real run and its model call, spread over a month, in the names of 50 agents."""
    with (
        closing(Ledger(host.home, host.environment.get("GRAFT_DATABASE_URL"))) as ledger,
        ledger.writer.connect() as connection,
    ):
        run = connection.execute(sa.select(Run).where(Run.id == real)).one()._asdict()
        model_call = sa.select(Call).where(Call.owner == real, Call.kind == "model")
        call = connection.execute(model_call).one()._asdict()
        for first in range(0, RUNS, 2000):
            runs, calls = [], []
            for n in range(first, first + 2000):
                age = timedelta(days=DAYS) * (1 - n / RUNS)
                times = {name: run[name] - age for name in run if name.endswith("_at")}
                id = f"{int(times['created_at'].timestamp() * 1e6):013x}00000000"
                own = {
                    "id": f"run_{id}",
                    "agent": f"agent{n % 50}",
                    "thread": None,
                    "thread_name": None,
                }
                runs.append(run | times | own | ({} if n % 101 else {"status": "failed"}))
                calls.append(call | {"id": f"call_{id}", "owner": own["id"]})
            connection.execute(sa.insert(Run), runs)
            connection.execute(sa.insert(Call), calls)
            connection.commit()


def answers(host):
    agent = host.add(repos.agent("return host.ask(event.text)"))
    real = agent.run("x" * 500, thread="talk")
    assert real["status"] == "succeeded", real["error"]
    fill(host, real["id"])
    host.api.get("/sign-in")

    def get(path):
        return host.api.get(path).raise_for_status().text

    month = "/overview?period=month"
    print(f"the first look at {month}:", timed(host, lambda: get(month)))
    counted = timed(host, lambda: eventually(lambda: "Still counting" not in get(month), 600))
    print(f"until it is counted: {counted}")
    assert f"{RUNS + 1:,}" in get(month)
    for path in (
        *("/inbox", "/inbox/history?q=x", "/agents", f"/agents/default/{agent.name}", "/runs"),
        *("/runs?agent=agent7&status=failed", "/runs?agent=agent7&status=aborted"),
        *(
            f"/runs/{real['id']}",
            "/chat",
            "/chat/threads",
            f"/chat/default/{agent.name}?thread=talk",
        ),
        *("/overview", "/overview?period=week", month, "/settings/hooks", "/settings/audit"),
    ):
        print(f"{path}:", timed(host, lambda path=path: get(path), 9), flush=True)


def diff(host):
    agent = host.add(repos.agent())
    agent.output()
    lines = "".join(f"def step_{n}(x): return x + len('{n}')  # one more\n" for n in range(LINES))
    agent.remote.commit({"agent.py": repos.module("return 'v2'", f"raise SystemError\n{lines}")})
    agent.output()
    path = f"/inbox/{agent.proposal()['id']}"
    host.api.get("/inbox")
    print("the diff, first:", timed(host, lambda: host.api.get(path)))
    print("the diff, again:", timed(host, lambda: host.api.get(path), 5))
    with chromium() as browser:
        page = signed_in(browser, host)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy():
            page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration") * 1000

        page.goto(path)
        loaded = busy()
        assert page.locator(".diff .removed").count() >= LINES
        print(f"Chromium loads it with {loaded:.0f} ms of its main thread")
        began = busy()
        for _ in range(20):
            page.evaluate("scrollBy(0, 5000)")
            ended = busy()
        print(f"and jumps 250 lines with {(ended - began) / 20:.0f} ms")


def main():
    trials = {each.__name__: each for each in (answers, diff)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true")
    parser.add_argument("trials", nargs="*", default=list(trials))
    given = parser.parse_args()
    for name in given.trials:
        with ExitStack() as stack:
            folder, settings = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
            if name == "answers":
                settings["model_list"] = [stack.enter_context(Provider()).deployment("balanced")]
            if given.postgresql:
                settings["database_url"] = stack.enter_context(services.postgres())
            trials[name](stack.enter_context(Graft(folder, **settings).without_docker()))


if __name__ == "__main__":
    main()
