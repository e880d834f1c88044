"""What a host has acknowledged survives its death, on SQLite and on PostgreSQL."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import repos, services
from tests.support.host import GRAFT, Graft, decide, eventually

SLOW_ONCE = """
    import time
    flag = host.data_dir / event.id
    if not flag.exists():
        flag.touch()
        time.sleep(float(event.text))
    return "v1"
"""


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def host(request, tmp_path_factory):
    with ExitStack() as stack:
        settings = {"limits": {"concurrent_runs": 3}}
        if request.param == "postgresql":
            services.need("postgresql")
            settings["database_url"] = stack.enter_context(services.postgres())
        yield stack.enter_context(Graft(tmp_path_factory.mktemp(request.param), **settings))


def started(host, run):
    return list(host.home.glob(f"data/*/{run['id']}"))


@pytest.mark.parametrize("kill", [True, False], ids=["killed", "stopped"])
def test_running_and_queued_events_finish_after_a_restart(host, kill):
    agent = host.add(repos.agent(SLOW_ONCE))
    first = agent.remote.head
    runs = [agent.start("100") for _ in range(3)]
    eventually(lambda: all(started(host, run) for run in runs))
    runs += [agent.start("0") for _ in range(9)]
    host.stop(kill=kill)
    second = agent.remote.commit(repos.agent("return 'v2'"))
    host.start()
    ended = [host.get(f"runs/{run['id']}", wait=True) for run in runs]
    # A run that had begun stays on its commit.
    assert [(run["output"], run["commit"]) for run in ended] == [("v1", first)] * 3 + [
        ("v2", second)
    ] * 9


def test_last_good_and_a_staged_patch_survive_a_force_push_and_a_lost_cache(host):
    agent = host.add(repos.agent())
    assert agent.output() == "v1"
    shutil.rmtree(agent.remote.url + "/refs/heads")
    (agent.remote.folder.with_suffix(".git") / "refs/heads").mkdir()
    agent.remote.commit(
        {
            "pyproject.toml": repos.manifest("old"),
            "old.py": repos.module("return 'v2'"),
            "agent.py": None,
        }
    )
    agent.remote.rename("old.py", "new.py")
    assert agent.output() == "v1"
    proposal = agent.proposal()
    host.stop(kill=True)
    (host.home / "cache").rename(host.folder / "lost")  # its compiler may still be writing there
    host.start()
    assert agent.output() == "v1"
    assert decide(host, proposal).status_code == 200
    assert (agent.output(), agent.remote.head) == ("v2", proposal["commit"])


def test_the_server_finishes_the_run_of_a_command_that_was_killed(host):
    agent = host.add(repos.agent(SLOW_ONCE))
    before = set(host.home.glob("data/*/run_*"))
    host.stop()
    with subprocess.Popen([GRAFT, "run", agent.name, "100"], env=host.environment) as command:
        (flag,) = eventually(lambda: set(host.home.glob("data/*/run_*")) - before)
        command.kill()
    host.start()
    assert host.get(f"runs/{flag.name}", wait=True)["output"] == "v1"
    eventually(lambda: not list(host.home.glob("work/command-*")))


def test_awkward_text_is_stored_whole(host):
    text = "null\0 'quote' \\ %s \u2028 😀"
    agent = host.add(repos.agent("print(event.text)\nreturn [event.text, event.payload]"))
    run = agent.run(text, payload={text: 10**30})
    assert host.get(f"runs/{run['id']}")["output"] == [text, {text: 10**30}]
    assert host.api.get("/api/runs/a%00b").status_code == 400


def test_a_waiting_run_outlives_a_restart_and_the_loss_of_its_code(host, tmp_path):
    repos.write(tmp_path / "draft", repos.agent("return host.approve('Go on?')"))
    run = host.post("trials?wait=true", repo={"url": str(tmp_path / "draft"), "uncommitted": True})
    host.stop(kill=True)
    for folder in (tmp_path / "draft", host.home / "cache/trees", host.home / "cache/mirrors"):
        shutil.rmtree(folder)
    host.start()
    decide(host, host.get("approvals", run=run["id"])["items"][0])
    assert host.get(f"runs/{run['id']}", wait=True)["output"] is True
