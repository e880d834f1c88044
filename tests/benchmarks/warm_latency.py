"""Warm event latency and throughput, beside Aegra's in the same run.

    python3 infra/run.py python -m tests.benchmarks.warm_latency --peer-python PYTHON_3_12

Both hosts run one trivial agent on their default database. The model is a scripted local server
that answers at once. Rounds alternate between the hosts, and each figure is the median round's.
"""

import argparse
import http.client
import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import uv

from tests.support import repos, services
from tests.support.host import Graft, eventually
from tests.support.models import Provider

AEGRA = "aegra-api==0.11.*"
CLIENTS = 16
GRAPHS = """
import os
from typing import TypedDict

from langgraph.graph import StateGraph
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none")

class State(TypedDict):
    text: str

async def echo(state):
    return {"text": state["text"]}

async def ask(state):
    messages = [{"role": "user", "content": state["text"]}]
    reply = await client.chat.completions.create(model="balanced-model", messages=messages)
    return {"text": reply.choices[0].message.content}

def graph(node):
    return StateGraph(State).add_node("node", node).set_entry_point("node").compile()

echo_graph, ask_graph = graph(echo), graph(ask)
"""


@dataclass
class Target:
    port: int
    path: str
    body: dict
    headers: dict
    answer: str  # the key that holds the agent's answer

    def time(self, count, expected):
        seconds = []
        body, headers = json.dumps(self.body), {"content-type": "application/json", **self.headers}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            for _ in range(count):
                began = time.perf_counter()
                connection.request("POST", self.path, body.encode(), headers)
                reply = connection.getresponse().read()
                seconds.append(time.perf_counter() - began)
                assert json.loads(reply)[self.answer] == expected, reply[:500]
        return seconds

    def measure(self, count, expected):
        latency = statistics.median(self.time(count, expected))
        began, each = time.perf_counter(), max(1, count // CLIENTS)
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(lambda _: self.time(each, expected), range(CLIENTS)))
        return latency * 1000, each * CLIENTS / (time.perf_counter() - began)


@contextmanager
def graft_targets(folder, provider):
    with Graft(folder, model_list=[provider.deployment("balanced")]) as graft:
        bodies = {"echo": "return event.text", "ask": "return host.ask(event.text)"}
        names = {work: graft.add(repos.agent(body)).name for work, body in bodies.items()}
        token = graft.post("tokens", name="benchmark", role="caller")["token"]
        port, headers = int(graft.url.rpartition(":")[2]), {"authorization": f"Bearer {token}"}
        yield lambda work, text: Target(
            port, f"/api/agents/{names[work]}/runs?wait=true", {"text": text}, headers, "output"
        )


@contextmanager
def aegra_targets(folder, provider, python):
    for command in (
        ["venv", f"--python={python}", ".venv"],
        [
            "pip",
            "install",
            "--python=.venv",
            "--compile-bytecode",
            AEGRA,
            "openai",
            "uvicorn[standard]",
        ],
    ):
        subprocess.run([uv.find_uv_bin(), "--quiet", *command], cwd=folder, check=True)
    graphs = {work: f"./graphs.py:{work}_graph" for work in ("echo", "ask")}
    repos.write(folder, {"graphs.py": GRAPHS, "aegra.json": json.dumps({"graphs": graphs})})
    port = services.free_port()
    command = [".venv/bin/uvicorn", "aegra_api.main:app", f"--port={port}", "--no-access-log"]
    with services.postgres() as database, (folder / "aegra.log").open("w") as log:
        settings = {
            "DATABASE_URL": database,
            "MODEL_URL": provider.url,
            "LOG_LEVEL": "WARNING",
            "LANGSMITH_TRACING": "false",
            "OTEL_SDK_DISABLED": "true",
        }
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log
        ) as server:
            try:
                eventually(lambda: _answers(port))
                yield lambda work, text: Target(
                    port, "/runs/wait", {"assistant_id": work, "input": {"text": text}}, {}, "text"
                )
            finally:
                server.terminate()


def _answers(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default="3.12", help="Aegra needs Python 3.12 or later")
    parser.add_argument("--requests", type=int, default=160)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(Provider())
        hosts = [
            stack.enter_context(graft_targets(folder, provider)),
            stack.enter_context(aegra_targets(folder, provider, options.peer_python)),
        ]
        print(
            f"| Work | Graft | Aegra | Ratio | Graft, {CLIENTS} clients | Aegra, {CLIENTS} clients |"
        )
        print("|---|---|---|---|---|---|")
        small, large = "Label this issue", "A long issue. " * 7500
        for label, work, text in [
            ("No model call", "echo", small),
            ("One model call", "ask", small),
            ("No model call, 100 kB event", "echo", large),
        ]:
            expected = text if work == "echo" else f"balanced-model heard: {text}"
            targets = [host(work, text) for host in hosts]
            for target in targets:
                target.time(20, expected)
            rounds = [
                [target.measure(options.requests, expected) for target in targets]
                for _ in range(options.rounds)
            ]
            (ours, our_rate), (theirs, their_rate) = (
                map(statistics.median, zip(*results, strict=True))
                for results in zip(*rounds, strict=True)
            )
            print(
                f"| {label} | {ours:.1f} ms | {theirs:.1f} ms | {ours / theirs:.2f} | {our_rate:.0f}/s | {their_rate:.0f}/s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
