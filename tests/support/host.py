"""A real `graft serve`, and the real command line beside it."""

import hmac
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx

from tests.support import forkserver, services
from tests.support.repos import Remote

GRAFT = Path(sys.executable).with_name("graft")
IMPATIENT = {"retries": 0, "drain_seconds": 0}
THRIFTY = {"standbys": False}  # each would import its agent's libraries a second time


def eventually(probe, seconds=60):
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still nothing after {seconds} s"
        time.sleep(pause := min(pause * 1.5, 0.2))  # a probe costs the host some CPU
    return found


def environment(home, **settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GRAFT_")}
    if services.lacking("docker"):
        kept["DOCKER_HOST"] = f"unix://{home}/no-engine"  # or a repair would pull an image
    else:
        settings.setdefault("docker_base_image", os.environ["GRAFT_DOCKER_BASE_IMAGE"])
    settings["limits"] = IMPATIENT | THRIFTY | settings.get("limits", {})
    for name, value in {"home": str(home), **settings}.items():
        kept[f"GRAFT_{name.upper()}"] = value if isinstance(value, str) else json.dumps(value)
    return kept


class Graft:
    def __init__(self, folder, **settings):
        self.folder, self.home = folder, folder / "home"
        self.environment = environment(self.home, **settings)
        self.process = self.api = None
        self.forked = True  # False starts the `graft` executable itself, which takes seconds longer

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log, self.log

    def without_docker(self):
        """Its repairs use the next sandbox, which costs a fraction of a container."""
        self.environment["DOCKER_HOST"] = f"unix://{self.home}/no-engine"
        return self

    def start(self):
        reading, writing = os.pipe()
        with os.fdopen(writing, "w") as output, (self.folder / "log").open("a") as log:
            self.process = self.spawn("serve", "--port=0", stdout=output, stderr=log)
        with os.fdopen(reading) as printed:
            self.url = printed.readline().rpartition(" ")[2].strip()
            self.greeting = printed.readline()
        assert self.url, self.log
        token = json.loads((self.home / "work/server/host.json").read_text())["token"]
        self.api = self.client(token)
        return self

    def spawn(self, *arguments, stdout=1, stderr=2):
        """Start a command, and do not wait for it."""
        with Path(os.devnull).open() as nothing:
            if self._forks:
                streams = [nothing, stdout, stderr]
                return forkserver.Fork(forkserver.COMMAND, arguments, self.environment, streams)
            streams = {"stdin": nothing, "stdout": stdout, "stderr": stderr}
            return subprocess.Popen([GRAFT, *arguments], env=self.environment, **streams)

    @property
    def _forks(self):
        return self.forked and forkserver.can_start(self.environment)

    def stop(self, *, kill=False):
        self.api.close()
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(30)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def client(self, token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False
        )

    def cli(self, *arguments, expect=0, **options):
        if self._forks and options.keys() <= {"cwd", "input"}:
            done = forkserver.run(arguments, self.environment, **options)
        else:
            options |= {"env": self.environment, "capture_output": True, "text": True}
            done = subprocess.run([GRAFT, *map(str, arguments)], check=False, **options)
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback (most recent call last)" not in done.stderr or "agent.py" in done.stderr
        return done

    def get(self, path, **query):
        return _json(self.api.get(f"/api/{path}", params=query))

    def post(self, path, /, **body):
        return _json(self.api.post(f"/api/{path}", json=body))

    def remote(self, files=None):
        remote = Remote(self.folder / "repos" / f"r{uuid.uuid4().hex[:8]}")
        if files:
            remote.commit(files)
        return remote

    def add(self, files, **where):
        remote = self.remote(files)
        return Agent(self, remote, self.post("agents", url=remote.url, **where)["name"])


class Agent:
    def __init__(self, graft, remote, name):
        self.graft, self.remote, self.name = graft, remote, name

    def start(self, text="", **event):
        return self.graft.post(f"agents/{self.name}/runs", text=text, **event)

    def run(self, text="", **event):
        return self.graft.post(f"agents/{self.name}/runs?wait=true", text=text, **event)

    def output(self, text="", **event):
        run = self.run(text, **event)
        assert run["status"] == "succeeded", f"{run['error']}\n{run['log']}"
        return run["output"]

    def listed(self, what, **query):
        return self.graft.get(what, agent=self.name, **query)["items"]

    def repair(self):
        """The newest repair, once it has ended."""
        return eventually(
            lambda: [each for each in self.listed("repairs")[:1] if each["status"] != "working"]
        )[0]

    def proposal(self):
        repair = self.repair()
        assert repair["status"] == "staged", repair["note"]
        return self.graft.get(f"approvals/{repair['approval_id']}")

    def grant(self, **grants):
        return self.graft.post(f"agents/{self.name}/grants", **grants)

    def request(self):
        """The one thing that a person is being asked."""
        (pending,) = self.listed("approvals", status="pending")
        return pending

    def resume(self, run, verdict="approve", **decision):
        """Decide that request, and return the run once it has settled again."""
        _json(decide(self.graft, self.request(), verdict, **decision))
        return self.graft.get(f"runs/{run['id']}", wait=True)

    def hook(self, secret="s3cret", **options):
        return self.graft.post(
            f"agents/{self.name}/hooks", source="github", secret=secret, **options
        )["path"]


def deliver(graft, path, payload, *, secret="s3cret", event="issues", headers=None):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    sent = {
        "x-github-event": event,
        "x-github-delivery": str(uuid.uuid4()),
        "x-hub-signature-256": f"sha256={signature}",
    }
    with graft.client(None) as sender:
        return sender.post(path, content=body, headers=sent | (headers or {}))


def decide(graft, approval, verdict="approve", **changes):
    return graft.api.post(
        f"/api/approvals/{approval['id']}/{verdict}", json={"digest": approval["digest"], **changes}
    )


def message(response):
    return response.json()["error"]["message"]


def _json(response):
    assert response.is_success, response.text
    return response.json()
