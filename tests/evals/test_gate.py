"""`policy.evals.required`: a new commit serves only once it has passed its evals."""

import shutil
import threading

import pytest

from tests.support import repos
from tests.support.host import eventually
from tests.support.models import Failure

ADDS = '[[case]]\nname = "adds"\ntext = "add"\nexpect.output = 2\n'
ASKS = '[[case]]\nname = "asks"\ntext = "ask"\nexpect.output = "Yes"\n'


def version(name, adds=2, evals=ADDS + ASKS):
    body = f"return host.ask('?') if event.text == 'ask' else {adds} if event.text else {name!r}"
    return repos.agent(body) | {"evals/a.toml": evals}


@pytest.fixture
def gated(graft, provider):
    provider.play("Yes")
    agent = graft.add(version("v1"))
    graft.post(f"agents/{agent.name}/policy", set={"evals.required": True})
    assert (agent.output(), provider.requests) == ("v1", [])  # which is not new
    return agent


def served(agent):
    run = agent.run()
    return run["output"], run["fallback"]


def alerts(agent):
    return [each["kind"] for each in agent.listed("alerts")]


def test_a_commit_that_fails_is_held_back_and_graded_once(graft, provider, gated, tmp_path):
    bad = gated.remote.commit(version("v2", adds=3))
    for _ in range(3):
        output, fallback = served(gated)
        assert output == "v1"
        assert f"{bad[:10]} fails its evals: 'a: adds': the output is 3, not 2" in fallback
    shown = graft.get(f"agents/{gated.name}")
    assert (shown["head"], shown["problem"]) == (bad, fallback)
    assert (len(provider.requests), alerts(gated), gated.listed("repairs")) == (1, ["fallback"], [])

    shutil.move(gated.remote.url, tmp_path / "away")  # so the last fetched commit is considered
    assert served(gated)[0] == "v1"
    shutil.move(tmp_path / "away", gated.remote.url)

    gated.remote.commit(version("v3"))
    assert [served(gated), served(gated)] == [("v3", None)] * 2
    assert len(provider.requests) == 2


def test_a_push_cannot_pass_by_dropping_its_evals(graft, gated):
    gated.remote.commit(version("v2", evals=None))
    assert "there are no evals" in served(gated)[1]

    weakened = gated.remote.commit(version("v3", adds=3, evals=ADDS.replace("2", "3") + ASKS))
    assert "'a: adds', which this commit deleted or changed" in served(gated)[1]
    graft.api.put(f"/api/agents/{gated.name}/pin", json={"ref": weakened}).raise_for_status()
    graft.api.delete(f"/api/agents/{gated.name}/pin")
    assert served(gated) == ("v3", None)

    gated.remote.commit(version("v4", adds=3, evals=ASKS))
    assert served(gated) == ("v4", None)
    newest = gated.listed("alerts")[0]
    assert (newest["kind"], "'a: adds'" in newest["message"]) == ("evals", True)


def test_an_outage_is_no_verdict_and_an_operator_can_try_again(graft, provider, gated):
    provider.play(Failure(503))
    gated.remote.commit(version("v2", evals=ASKS + ADDS))
    for _ in range(2):
        output, fallback = served(gated)
        assert (output, "has no verdict yet" in fallback) == ("v1", True)
    assert len(provider.requests) == 1
    for reply, outcome, serves in (("No", "failed", "v1"), ("Yes", "passed", "v2")):
        provider.play(reply)
        assert graft.post(f"agents/{gated.name}/evals")["outcome"] == outcome
        assert served(gated)[0] == serves


def test_the_last_good_commit_serves_while_slow_evals_run(graft, provider, gated):
    graft.post(f"agents/{gated.name}/policy", set={"evals.wait_seconds": 0})
    answered = threading.Event()
    provider.script = lambda request: answered.wait(60) and "Yes"
    gated.remote.commit(version("v2"))
    output, fallback = served(gated)
    answered.set()
    assert (output, "is still running its evals" in fallback) == ("v1", True)
    eventually(lambda: served(gated) == ("v2", None))
    assert (len(provider.requests), alerts(gated)) == (1, [])
