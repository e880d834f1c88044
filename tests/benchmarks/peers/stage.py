"""Where one contender's servers run, until its work has been measured."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from tests.benchmarks import meters
from tests.benchmarks.peers import installs
from tests.benchmarks.peers.load import PATIENCE, Exchange
from tests.support.host import eventually

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "AGNO_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


class Stage(ExitStack):
    def __init__(self, options, model_url):
        super().__init__()
        self.options, self.model_url = options, model_url
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.http = self.enter_context(httpx.Client(trust_env=False, timeout=PATIENCE))
        self.pids = []  # whose memory counts, with their descendants'
        self.weight = None

    def __exit__(self, kind, *rest):
        if kind and (log := self.folder / "log").exists():
            rest[0].add_note(f"The end of a contender's log:\n{log.read_text()[-3000:]}")
        return super().__exit__(kind, *rest)

    def weigh(self):
        self.weight = meters.megabytes(*self.pids)

    @contextmanager
    def counting(self, pid):
        self.pids.append(pid)
        yield
        self.pids.remove(pid)

    @contextmanager
    def running(self, command, environment, **pipes):
        with (self.folder / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | pipes
            process = subprocess.Popen(
                command, env=environment, cwd=self.folder, process_group=0, text=True, **streams
            )
        with process:
            try:
                yield process
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def peer(self, name, program, *arguments, **variables):
        """A peer's command and environment. It gets none of the user's keys or settings."""
        programs = installs.programs_of(name, self.options.cache, self.options.peer_python)
        basics = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(self.folder)}
        return [programs / program, *arguments], basics | NO_TELEMETRY | variables

    def serve(self, health_url, command, environment):
        server = self.enter_context(self.running(command, environment))
        self.pids.append(server.pid)

        def is_up():
            assert server.poll() is None, f"{command[0]} ended"
            with suppress(httpx.TransportError):
                return self.http.get(health_url).is_success
            return False

        eventually(is_up, 3 * PATIENCE)
        return server

    @contextmanager
    def first_accepted(self, target, text, command, environment):
        """Start a server, and knock. Gives the seconds until it took an event, and its answer."""
        began = time.perf_counter()
        with self.running(command, environment) as server, self.counting(server.pid):
            while True:
                with suppress(ConnectionRefusedError), target.connect() as connection:
                    exchange = Exchange(connection, target.request(text))
                    break
                assert server.poll() is None, f"{command[0]} ended"
                time.sleep(0.005)
            yield time.perf_counter() - began, exchange
