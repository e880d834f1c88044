"""Which commit serves an event, and what becomes of the run."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import repos
from tests.support.host import Graft, eventually
from tests.support.services import free_port


@pytest.fixture
def graft(bare_graft):
    return bare_graft


def test_an_event_after_a_push_runs_that_push(graft):
    agent = graft.add(
        repos.agent("return helper.VALUE", "import helper") | {"helper.py": "VALUE = 0"}
    )
    environments = set((graft.home / "cache/environments").iterdir())
    for number in range(1, 4):
        commit = agent.remote.commit({"helper.py": f"VALUE = {number}"})
        run = agent.run()
        assert (run["output"], run["commit"]) == (number, commit)
    assert set((graft.home / "cache/environments").iterdir()) == environments


def test_a_run_keeps_its_commit_through_a_push(graft):
    agent = graft.add(
        repos.agent("time.sleep(float(event.text))\nimport late\nreturn late.VALUE", "import time")
        | {"late.py": "VALUE = 1"}
    )
    slow = agent.start("2")
    eventually(lambda: graft.get(f"runs/{slow['id']}")["status"] == "running")
    agent.remote.commit({"late.py": "VALUE = 2"})
    assert agent.output("0") == 2
    assert graft.get(f"runs/{slow['id']}", wait=True)["output"] == 1


def test_agents_share_neither_modules_nor_data(graft):
    body = "(host.data_dir / event.id).touch()\nreturn [helper.NAME, len(list(host.data_dir.iterdir()))]"
    one, two = (
        graft.add(repos.agent(body, "import helper") | {"helper.py": f"NAME = {name}"})
        for name in (1, 2)
    )
    assert [one.output(), two.output(), one.output()] == [[1, 1], [2, 1], [1, 2]]


def test_the_event_reaches_an_async_agent_in_a_src_layout(graft):
    code = repos.module("return vars(event)").replace("def graft_run", "async def graft_run")
    agent = graft.add({"pyproject.toml": repos.manifest("pkg.main"), "src/pkg/main.py": code})
    run = agent.run("héllo", payload={"n": [1, None]}, thread="t")
    event = {
        "source": "api",
        "type": "message",
        "text": "héllo",
        "payload": {"n": [1, None]},
        "thread": "t",
    }
    assert run["output"] == {"id": run["id"], **event}


def test_an_agent_that_starts_a_thread_on_import_has_it_in_each_run(graft):
    top = "import threading\nthread = threading.Thread(target=threading.Event().wait, daemon=True)\nthread.start()"
    agent = graft.add(repos.agent("return thread.is_alive()", top))
    assert [agent.output(), agent.output()] == [True, True]


def test_a_skill_is_fetched_fresh_and_recorded(graft):
    skill = graft.remote(repos.skill("def greet() -> str:\n    return 'one'"))
    agent = graft.add(
        repos.agent("return host.tools[0]()", skills=[f"git+file://{skill.url}@main"])
    )
    assert agent.output() == "one"
    commit = skill.commit(repos.skill("def greet() -> str:\n    return 'two'"))
    run = agent.run()
    assert run["output"] == "two"
    assert [pin["commit"] for pin in run["release"]["pins"]] == [agent.remote.head, commit]


def test_a_tag_and_a_subfolder_can_be_followed(graft):
    remote = graft.remote({f"agents/my one/{name}": text for name, text in repos.agent().items()})
    remote.set_ref("refs/tags/v1", remote.head)
    remote.commit({"agents/my one/agent.py": repos.module("return 'v2'")})
    name = graft.post("agents", url=remote.url, ref="v1", path="agents/my one/")["name"]
    assert (name, graft.post(f"agents/{name}/runs?wait=true")["output"]) == ("my-one", "v1")


BROKEN = {
    "toml": ({"pyproject.toml": "[project"}, "manifest", "pyproject.toml is not valid TOML"),
    "key": ({"pyproject.toml": repos.manifest(modle="x")}, "manifest", "did you mean 'model'?"),
    "no manifest": ({"pyproject.toml": None}, "manifest", "neither a pyproject.toml nor"),
    "dependency": (
        {"pyproject.toml": repos.manifest(dependencies=["pluggy>999"])},
        "dependencies",
        "pluggy>999",
    ),
    "local dependency": (
        {"pyproject.toml": repos.manifest(dependencies=["x @ file:///etc"])},
        "dependencies",
        "leads out of the repo",
    ),
    "syntax": ({"agent.py": "def broken(:"}, "import", "agent.py:1"),
    "import": ({"agent.py": "import gone"}, "import", "No module named 'gone'"),
    "exit": (
        {"agent.py": "import os; os._exit(1)"},
        "import",
        "exited while it was being imported",
    ),
    "entry point": (
        {"pyproject.toml": repos.manifest("gone")},
        "entry_point",
        "a module that does not exist",
    ),
    "object": (
        {"pyproject.toml": repos.manifest("agent:gone")},
        "entry_point",
        "an object that does not exist",
    ),
    "hook name": (
        {"agent.py": repos.module("pass").replace("graft_run", "graft_rnu")},
        "hook",
        "did you mean graft_run?",
    ),
    "hook argument": ({"agent.py": repos.module("pass").replace("event", "evnt")}, "hook", "evnt"),
    "unmarked hook": ({"agent.py": "def graft_run(event, host): pass"}, "hook", "decorate it"),
}


@pytest.mark.parametrize(("change", "kind", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_push_takes_nothing_down(graft, change, kind, cause):
    agent = graft.add(repos.agent())
    good = agent.remote.head
    agent.remote.commit(change)
    run = agent.run()
    assert (run["output"], run["commit"]) == ("v1", good)
    assert cause in run["fallback"]
    assert cause in graft.get(f"agents/{agent.name}")["problem"]
    assert [repair["failure"]["kind"] for repair in agent.listed("repairs")] == [kind]


def test_last_good_is_the_newest_commit_that_completed_a_run(graft):
    agent = graft.add(repos.agent())
    agent.remote.commit(repos.agent("return 'v2'"))
    assert agent.output() == "v2"
    agent.remote.commit(repos.agent("raise ValueError"))
    assert agent.run()["status"] == "failed"
    agent.remote.commit({"agent.py": "("})
    assert agent.output() == "v2"


def test_many_events_start_one_repair(graft):
    agent = graft.add(repos.agent())
    agent.remote.rename("agent.py", "moved.py")
    with ThreadPoolExecutor(20) as senders:
        assert set(senders.map(lambda _: agent.output(), range(20))) == {"v1"}
    agent.proposal()
    assert (len(agent.listed("repairs")), len(agent.listed("approvals"))) == (1, 1)


def test_with_no_good_commit_events_are_parked_until_anyone_pushes_a_fix(graft):
    agent = graft.add(repos.agent() | {"agent.py": "("})
    parked = [agent.run(text) for text in "ab"]
    assert [(run["status"], run["error_kind"]) for run in parked] == [("parked", "import")] * 2
    graft.post(f"runs/{parked[1]['id']}/abort")
    agent.remote.commit(repos.agent("return event.text"))
    assert eventually(lambda: graft.get(f"runs/{parked[0]['id']}")["output"]) == "a"
    assert graft.get(f"runs/{parked[1]['id']}")["status"] == "aborted"


def test_an_empty_repo_can_be_registered(graft):
    agent = graft.add(None)
    parked = agent.run()
    assert (parked["status"], "no commits yet" in parked["error"]) == ("parked", True)
    agent.remote.commit(repos.agent())
    assert graft.post(f"runs/{parked['id']}/retry?wait=true")["output"] == "v1"


def test_a_git_outage_starts_no_repair(graft):
    agent = graft.add(repos.agent())
    shutil.move(agent.remote.url, away := f"{agent.remote.url}.away")
    run = agent.run()
    assert (run["output"], "no git repo at" in run["fallback"]) == ("v1", True)
    shutil.move(away, agent.remote.url)
    assert (agent.run()["fallback"], graft.get(f"agents/{agent.name}")["problem"]) == (None, None)
    assert agent.listed("repairs") == []


def test_a_package_index_outage_starts_no_repair(tmp_path):
    graft = Graft(tmp_path)
    graft.environment |= {
        "UV_DEFAULT_INDEX": f"http://127.0.0.1:{free_port()}/simple",
        "UV_HTTP_RETRIES": "0",
    }
    with graft:
        agent = graft.add(repos.agent())
        run = agent.run()
        assert (run["status"], run["error_kind"]) == ("parked", "index")
        assert agent.listed("repairs") == []


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ("raise ValueError('on purpose')", "agent", "ValueError: on purpose"),
        ("import time; time.sleep(60)", "limit", "time limit of 1 s"),
        ("raise SystemExit(4)", "crash", "exited with code 4"),
        ("import os; os._exit(0)", "crash", "exited with code 0 before it answered"),
        ("import ctypes; ctypes.string_at(0)", "crash", "Segmentation fault"),
        ("return object()", "output", "not JSON: a value of type object"),
        ("return float('nan')", "output", "not JSON"),
        ("return '\\ud800'", "output", "not JSON"),
        ("return 'x' * (17 << 20)", "limit", "limit of 16 MB"),
        ("while True: host.emit('x' * 1_000_000)", "limit", "limit of 16 MB"),
        ("return host.ask('hi')", "refused", "[[model_list]]"),
    ],
)
def test_a_run_that_goes_wrong_says_why_and_starts_no_repair(graft, body, kind, cause):
    timeout = 1 if "sleep" in body else 60
    agent = graft.add(
        repos.agent(f"if event.text: return 'well'\nprint('before')\n{body}", timeout=timeout)
    )
    run = agent.run()
    assert (run["status"], run["error_kind"], run["output"]) == ("failed", kind, None)
    assert cause in run["error"]
    assert run["log"].startswith("before\n")
    assert (agent.output("again"), agent.listed("repairs")) == ("well", [])


def test_an_aborted_run_stops(graft):
    body = "host.emit('begun')\nwhile True:\n    time.sleep(0.02)\n    (host.data_dir / event.id).write_text(str(time.time()))"
    run = graft.add(repos.agent(body, "import time")).start()
    (pulse,) = eventually(lambda: list(graft.home.glob(f"data/*/{run['id']}")))
    aborted = graft.post(f"runs/{run['id']}/abort")
    assert (aborted["status"], aborted["emitted"]) == ("aborted", "begun")

    def is_still():
        before = pulse.read_text()
        time.sleep(0.3)
        return pulse.read_text() == before

    eventually(is_still, seconds=5)
    assert graft.api.post(f"/api/runs/{run['id']}/abort").status_code == 409


def test_removing_an_agent_ends_its_parked_runs_and_keeps_the_rest(graft):
    agent = graft.add({"pyproject.toml": "["})
    run = agent.run()
    assert graft.api.delete(f"/api/agents/{agent.name}").status_code == 204
    assert graft.get(f"runs/{run['id']}")["error"] == "the agent was removed"
    assert graft.api.post(f"/api/agents/{agent.name}/runs").status_code == 404
