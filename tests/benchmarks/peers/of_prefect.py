"""Prefect's server on SQLite, and a process worker that pulls the flow from git for each run."""

import itertools
import subprocess
import time

from tests.benchmarks.peers.load import PATIENCE
from tests.support import repos, services
from tests.support.cluster import descendants
from tests.support.host import eventually

POLL_SECONDS = 0.1
FLOW = """
import httpx
from prefect import flow
from prefect.states import Completed

@flow
def agent():
    return Completed(message="v{}")
"""
# It stays loaded, so that a deployment is not charged for importing Prefect. As it is a client,
# its memory does not count.
DEPLOYER = """
import sys
from pathlib import Path

from prefect import flow
from prefect.runner.storage import GitRepository

for url in map(str.strip, sys.stdin):
    loaded = flow.from_source(GitRepository(f"file://{url}"), "agent.py:agent")
    id = loaded.deploy(Path(url).stem, work_pool_name="pool", print_next_steps=False)
    print(f"deployed {id}", flush=True)
"""


class Prefect:
    def __init__(self, stage):
        port = services.free_port()
        self.stage, self.url = stage, f"http://127.0.0.1:{port}/api"
        server = ("server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui")
        stage.serve(f"{self.url}/health", *self._command("prefect", *server))
        worker = ("worker", "start", "--pool=pool", "--type=process")
        self.worker = stage.serve(f"{self.url}/work_pools/pool", *self._command("prefect", *worker))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        deployer = stage.running(*self._command("python", "-c", DEPLOYER), **pipes)
        self.deployer = stage.enter_context(deployer)

    def _command(self, *arguments):
        quick = {"PREFECT_WORKER_QUERY_SECONDS": "0.2"}  # its default is 10
        return self.stage.peer("prefect", *arguments, PREFECT_API_URL=self.url, **quick)

    def remote(self, number):
        remote = repos.Remote(self.stage.folder / "repos" / f"r{number}")
        remote.commit(_version(number))
        return remote

    def deploy(self, remote):
        print(remote.url, file=self.deployer.stdin, flush=True)
        return next(line for line in self.deployer.stdout if line.startswith("deployed ")).split()[
            1
        ]

    def _call(self, method, path, **request):
        """The server gives a 503 while SQLite is locked, and its own client asks again too."""
        while (answer := self.stage.http.request(method, self.url + path, **request)).is_error:
            assert answer.status_code == 503, answer.text
            time.sleep(POLL_SECONDS)
        return answer.json()

    def run(self, deployment, number):
        deadline, once = time.monotonic() + PATIENCE, {"idempotency_key": str(number)}
        run = self._call("POST", f"/deployments/{deployment}/create_flow_run", json=once)
        while run["state_type"] in ("SCHEDULED", "PENDING", "RUNNING"):
            assert time.monotonic() < deadline, run
            time.sleep(POLL_SECONDS)
            run = self._call("GET", f"/flow_runs/{run['id']}")
        assert (run["state_type"], run["state"]["message"]) == ("COMPLETED", f"v{number}"), run

    def rest(self):
        """A run's process lives on for a moment after its result."""
        eventually(lambda: not descendants(self.worker.pid))
        self.stage.weigh()


def _version(number):
    return {"agent.py": FLOW.format(number)}


def push(stage):
    prefect = Prefect(stage)
    remote = prefect.remote(0)
    deployment = prefect.deploy(remote)
    for number in itertools.count(1):
        remote.commit(_version(number))
        began = time.perf_counter()
        prefect.run(deployment, number)
        seconds = time.perf_counter() - began
        prefect.rest()
        yield seconds


def new_repo(stage):
    """The worker's own environment has the flow's package, so it installs nothing."""
    prefect = Prefect(stage)
    for number in itertools.count():
        remote = prefect.remote(number)
        began = time.perf_counter()
        prefect.run(prefect.deploy(remote), number)
        seconds = time.perf_counter() - began
        prefect.rest()
        yield seconds
