"""What it costs to start an agent and to keep one: time, memory, and git beside git's own.

python -m tests.benchmarks.starts [times] [memory] [crowd] [git]
"""

import argparse
import itertools
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from grafthost.runtime import processes
from tests.benchmarks import git_latency
from tests.support import repos, services
from tests.support.host import Agent, Graft

CROWD = 500
LANGGRAPH = "from langchain.agents import create_agent\ngraph = create_agent('openai:gpt-4o')"
NEEDS = ["langchain", "langchain-openai"]
numbers = itertools.count()


@contextmanager
def serving(**settings):
    with (
        tempfile.TemporaryDirectory() as folder,
        Graft(Path(folder), limits={"standbys": True}, **settings) as graft,
    ):
        yield graft


def of_each(pid, file):
    """The file in /proc of the process and of each descendant, by pid."""
    texts = {}
    for process in processes.tree(pid):
        with suppress(OSError):
            texts[process.pid] = Path(f"/proc/{process.pid}/{file}").read_text()
    return texts


def cpu_clock(graft):
    """A function that gives the CPU seconds spent since, by the host and its sandboxes."""

    def ticks():
        stats = of_each(graft.process.pid, "stat").items()
        return Counter(
            {pid: sum(map(int, text.rpartition(")")[2].split()[11:15])) for pid, text in stats}
        )

    before = ticks()
    return lambda: (ticks() - before).total() / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    summaries = "".join(of_each(pid, "smaps_rollup").values())
    return sum(map(int, re.findall(r"^Pss: +(\d+)", summaries, re.MULTILINE))) / 1024


def sandboxes(graft):
    """The megabytes of each, oldest first."""
    listed = Path(f"/proc/{graft.process.pid}/task/{graft.process.pid}/children").read_text()
    return list(map(megabytes, map(int, listed.split())))


def settle(graft):
    """Wait until modules are compiled and standbys are ready."""
    time.sleep(0.3)  # for one to be started
    while True:
        spent = cpu_clock(graft)
        time.sleep(0.3)
        if spent() < 0.03:
            return


def timed(graft, prepare, rounds):
    """`prepare` returns the work that is timed."""
    samples = []
    for _ in range(rounds):
        work = prepare()
        settle(graft)
        spent, began = cpu_clock(graft), time.perf_counter()
        work()
        samples.append((time.perf_counter() - began, spent()))
    return [f"{statistics.median(each) * 1000:,.0f} ms" for each in zip(*samples, strict=True)]


def new_repo(graft, top="", dependencies=()):
    number = next(numbers)
    remote = graft.remote(repos.agent(f"return {number}", top, dependencies=dependencies))

    def first_event():
        agent = Agent(graft, remote, graft.post("agents", url=remote.url)["name"])
        assert agent.output() == number
        return agent

    return first_event


def push(agent, top=""):
    number = next(numbers)
    agent.remote.commit({"agent.py": repos.module(f"return {number}", top)})

    def first_result():
        assert agent.output() == number

    return first_result


def unseen(*dependencies):
    """Requirements that need an environment of their own, and no download."""
    return [*dependencies, f"pluggy>0.{next(numbers)}"]


def times():
    yield "Work", "Time", "CPU"
    with serving() as graft:
        plain = new_repo(graft)()
        yield "Code-only push to its first result", *timed(graft, lambda: push(plain), 7)
        yield "A new repo to its first result", *timed(graft, lambda: new_repo(graft), 3)
        building = timed(graft, lambda: new_repo(graft, "", unseen()), 3)
        yield "The same, building its environment", *building
        heavy = new_repo(graft, LANGGRAPH, NEEDS)()
        pushing = timed(graft, lambda: push(heavy, LANGGRAPH), 3)
        yield "LangGraph: code-only push to its first result", *pushing
        late = f"import os\nos.environ['MODE'] = ''\n{LANGGRAPH}"
        yield "LangGraph: a push that no standby suits", *timed(graft, lambda: push(heavy, late), 1)
        building = timed(graft, lambda: new_repo(graft, LANGGRAPH, unseen(*NEEDS)), 1)
        yield "LangGraph: a new repo, building its environment", *building


def memory():
    yield "Idle, with its sandbox's helpers and a spare fork", "Memory"
    for sandbox in ("sandlock", "bubblewrap"):
        if services.lacking(sandbox):
            continue
        with serving(sandbox=sandbox) as graft:
            new_repo(graft)()
            settle(graft)
            yield f"An agent that imports nothing, in {sandbox}", f"{sandboxes(graft)[0]:.1f} MB"
            if sandbox == "bubblewrap":
                new_repo(graft, LANGGRAPH, NEEDS)()
                settle(graft)
                _, warm, standby = sandboxes(graft)
                yield "A LangGraph agent", f"{warm:.0f} MB"
                yield "Its standby", f"{standby:.0f} MB"


def crowd():
    yield f"{CROWD} agents, each added and run once", "Memory"
    with serving() as graft, ThreadPoolExecutor(3) as clients:
        yield "The host, before", f"{megabytes(graft.process.pid):,.0f} MB"
        peak = 0
        for done, _ in enumerate(clients.map(lambda _: new_repo(graft)(), range(CROWD))):
            peak = max(peak, 0 if done % 20 else megabytes(graft.process.pid))
        yield "The host and its sandboxes, at most", f"{peak:,.0f} MB"
        time.sleep(7)  # until the workers past `limits.warm_workers` have been stopped
        total, warm = megabytes(graft.process.pid), sandboxes(graft)
        yield f"The host and {len(warm)} warm agents, at rest", f"{total:,.0f} MB"
        yield "Of that, the host", f"{total - sum(warm):,.0f} MB"


TABLES = {"times": times, "memory": memory, "crowd": crowd, "git": git_latency.table}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", default=list(TABLES))
    for name in parser.parse_args().tables:
        for number, row in enumerate(TABLES[name]()):
            print(f"| {' | '.join(row)} |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")
        print()
