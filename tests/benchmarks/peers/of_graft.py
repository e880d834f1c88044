"""Graft on its defaults: SQLite, a sandbox, the guards, and a token and a ref check per event."""

import itertools
import tempfile
import time
from pathlib import Path

from tests.benchmarks import meters
from tests.benchmarks.peers import model
from tests.benchmarks.peers.load import Target, json_at
from tests.benchmarks.peers.of_litellm import chat_target
from tests.benchmarks.stock import Stock
from tests.support import repos, services
from tests.support.host import Agent

THROUGH_OPENAI = """
messages = [{"role": "user", "content": event.text}]
return client.chat.completions.create(model="balanced", messages=messages).choices[0].message.content
"""


def _host(stage):
    """With a new home. It always has a model, so the Router's process always counts."""
    folder = Path(tempfile.mkdtemp(dir=stage.folder))
    return Stock(folder, model_list=[model.deployment(stage.model_url)])


def _serving(stage):
    host = stage.enter_context(_host(stage))
    stage.pids.append(host.process.pid)
    return host


def _rest(stage):
    time.sleep(0.5)  # a moment after a load, the host starts a standby worker, which must count
    meters.settle(*stage.pids)
    stage.weigh()


def _token(host):
    return host.post("tokens", name="benchmark", role="caller")["token"]


def _events(stage, files, expected):
    host = _serving(stage)
    path = f"/api/agents/{host.add(files).name}/runs?wait=true"
    port = host.api.base_url.port
    return Target(port, path, _event, json_at("output"), expected, _token(host))


def _event(text):
    return {"text": text}


def echo(stage):
    return _events(stage, repos.agent("return event.text"), str)


def ask(stage):
    return _events(stage, repos.agent("return host.ask(event.text)"), model.answer_to)


def ask_through_openai(stage):
    top = "import openai\nclient = openai.OpenAI()"
    files = repos.agent(THROUGH_OPENAI, top, dependencies=["openai"])
    return _events(stage, files, model.answer_to)


def gateway(stage, stream=False):
    host = _serving(stage)
    return chat_target(host.api.base_url.port, _token(host), stream)


def _version(number):
    return repos.agent(f"return 'v{number}'", "import httpx", dependencies=["httpx"])


def push(stage):
    agent = _serving(stage).add(_version(0))
    for number in itertools.count(1):
        commit = agent.remote.commit(_version(number))
        began = time.perf_counter()
        run = agent.run()
        seconds = time.perf_counter() - began
        assert (run["output"], run["commit"]) == (f"v{number}", commit), run
        _rest(stage)
        yield seconds


def new_repo(stage):
    """Each turn has a new home, or it would find the environment of the turn before."""
    for number in itertools.count():
        with _host(stage) as host, stage.counting(host.process.pid):
            host.add(repos.agent()).output()
            remote = host.remote(_version(number))
            meters.settle(*stage.pids)
            began = time.perf_counter()
            output = Agent(host, remote, host.post("agents", url=remote.url)["name"]).output()
            seconds = time.perf_counter() - began
            assert output == f"v{number}", output
            _rest(stage)
        yield seconds


def start(stage):
    with _host(stage) as host:
        name, token = host.add(repos.agent("return event.text")).name, _token(host)
    port = services.free_port()
    target = Target(port, f"/api/agents/{name}/runs", _event, json_at("id"), str, token)
    command = [host.program, "serve", f"--port={port}"]
    while True:
        with stage.first_accepted(target, "Hello", command, host.environment) as (seconds, sent):
            url = f"http://127.0.0.1:{port}/api/runs/{target.read(sent)[0]}?wait=true"
            run = stage.http.get(url, headers={"authorization": f"Bearer {token}"}).json()
            assert run["output"] == "Hello", run
            _rest(stage)
        yield seconds
