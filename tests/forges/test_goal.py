"""From a goal to a pull request on a real Gitea, across a crash."""

import threading

from grafthost.common import folders
from tests.forges.hosts import host_for
from tests.support.forge_apis import branches
from tests.support.goals import REPO, Crew, awaited, proposal, settled, start, task, work_for
from tests.support.host import decide

PLAN = [
    task("one"),
    task("two", "one"),
    task("three", "one"),
    task("four", "two", "three"),
    task("five", "four"),
]


def test_five_tasks_end_in_a_pull_request_and_none_is_done_twice(tmp_path, gitea_server, provider):
    host = host_for(tmp_path, gitea_server, model_list=[provider.deployment("balanced")])
    together, killed = threading.Barrier(2), threading.Event()

    def beside_the_other(name):
        def work(request):
            together.wait(60)
            return work_for(name, "one")

        return [work]

    def kill(request):
        host.process.kill()
        killed.set()
        return "Nobody hears this."

    work = {name: beside_the_other(name) for name in ("two", "three")}
    crew = Crew(PLAN, work=work | {"four": [kill, work_for("four", "two", "three")]})
    provider.script, clone = crew, gitea_server.repo(REPO)
    with host:
        run = start(host, clone, check="pytest", closes=7)
        decide(host, awaited(host, run)).raise_for_status()
        assert killed.wait(120)
        host.stop(kill=True)
        folders.remove(host.home / "cache/mirrors")  # as on another host
        folders.remove(host.home / "cache/trees")
        later = clone.commit({"NEWS": "Other work goes on."})
        host.start()

        assert settled(host, run)["outcome"] == "proposed"
        once = dict.fromkeys(["planner", "critic", "one", "two", "three", "five"], 1)
        assert crew.asked == once | {"four": 2}
        patch = proposal(host, run)
        assert patch["evidence"]["tests"]["summary"] == "6 passed"
        assert branches(clone) == {"main": later}
        link = decide(host, patch).json()["link"]
    (pull,) = gitea_server.pulls(clone)
    assert (pull.url, pull.target, "Closes #7" in pull.body) == (link, "main", True)
    assert branches(clone) == {"main": later, pull.head: patch["commit"]}
