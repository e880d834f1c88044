"""`graft do` and its neighbours, with a scripted model."""

import json
import re
import shlex
import threading

import pytest
from dulwich import porcelain

from tests.support import repos
from tests.support.goals import Crew, task
from tests.support.host import Graft
from tests.support.models import call
from tests.support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("provider")
CHECK = "test -s sums/one.py"  # far cheaper than pytest
ONE = task("one", check=CHECK)
FILES = {"README.md": "# Sums\n"}


@pytest.fixture(scope="module")
def remote(shared_graft):
    return shared_graft.remote(FILES)


def next_command(printed):
    return shlex.split(re.search(r"^next +graft (.*)", printed, re.MULTILINE)[1])


def test_a_checkouts_goal_is_planned_edited_and_done(graft, provider, remote, tmp_path):
    crew = provider.script = Crew([ONE, task("two", "one", check="test -s sums/two.py")])
    checkout, plan = tmp_path / "my wörk", tmp_path / "the plan"
    with (tmp_path / "log").open("wb") as log:
        porcelain.clone(remote.url, checkout, errstream=log).close()
    repos.write(checkout, {"docs/draft.md": "Not committed"})
    planning = "do", "Add sums", "--stop-after=plan", "--out", plan
    planned = graft.cli(*planning, cwd=checkout / "docs")
    assert "has uncommitted work" in planned.stderr
    assert re.search("^outcome +planned", planned.stdout, re.MULTILINE)
    assert "not an empty folder" in graft.cli(*planning, cwd=checkout, expect=2).stderr

    (plan / "two.md").write_text((plan / "two.md").read_text() + "Keep it short.\n")
    done = graft.cli(*next_command(planned.stdout), "--yes")
    assert (crew.asked["planner"], "Keep it short." in crew.briefs["two"]) == (1, True)
    assert re.search(
        r"(?s)Reading .*one succeeded.*two succeeded.*integrate succeeded", done.stderr
    )
    summary = r"(?s)files +sums/one.py.*commands +test -s.*evidence .*tokens in.*outcome +proposed"
    assert re.search(summary, done.stdout)

    _, id = review = next_command(done.stdout)
    assert re.search(
        r"(?s)goal +Add sums.*new branch graft-goal.*\+def two", graft.cli(*review).stdout
    )
    assert " to graft-goal-" in graft.cli("approve", id).stdout
    assert sorted(each.name for each in checkout.iterdir()) == [".git", "README.md", "docs"]

    run = re.search(r"^run +(\S+)", done.stdout, re.MULTILINE)[1]
    assert run in graft.cli("runs", "--limit=1").stdout
    step = re.search(r"✓ two +succeeded .*\(after one\) +(\S+)", graft.cli("inspect", run).stdout)[
        1
    ]
    shown = graft.cli("inspect", step).stdout
    assert re.search(r"role prompt: \w{8} roles/worker.md", shown)
    assert "graft: " not in shown


@pytest.mark.parametrize(
    ("plan", "rounds", "outcome", "code"),
    [
        ([ONE], ["All done, and the tests pass."], "unproven", 1),
        ([ONE], [{"notes": "1"}, {"notes": "2"}, {"notes": "3"}], "stalemate", 1),
        ([task("one", "two"), task("two", "one")], [], "plan_disputed", 3),
    ],
    ids=["claims", "stalemate", "cycle"],
)
def test_each_outcome_has_its_name_and_exit_code(
    graft, provider, remote, plan, rounds, outcome, code
):
    provider.script = Crew(plan, work={"one": rounds})
    printed = graft.cli("do", "Add sums", "--repo", remote.url, "--yes", expect=code).stdout
    assert re.search(f"^outcome +{outcome}: ", printed, re.MULTILINE)
    assert next_command(printed)[0] == ("inspect" if code == 1 else "revise")


def test_with_no_host_a_goal_outlives_a_kill_and_stops_at_its_budget(provider, remote, tmp_path):
    prices = {"input_cost_per_token": 0, "output_cost_per_token": 0.001, "max_tokens": 7}
    graft = Graft(tmp_path, model_list=[provider.deployment("balanced", **prices)])
    graft.without_docker()
    has_begun, is_killed = threading.Event(), threading.Event()

    def read_for_ever(request):
        has_begun.set()
        is_killed.wait(60)
        return call("read_file", path=str(len(request["messages"])))

    crew = provider.script = Crew(work={"two": [read_for_ever]})
    files = {"one.md": f"---\ncheck: {CHECK}\n---\nAdd one."}
    repos.write(
        tmp_path / "tasks", files | {"two.md": "---\ncheck: ./x\nneeds: one\n---\nAdd two."}
    )
    asked = graft.cli("do", tmp_path / "tasks", "--repo", remote.url, "--budget=0.05", expect=3)
    assert "awaiting_plan" in asked.stdout

    approving = graft.spawn(*next_command(asked.stdout))
    assert has_begun.wait(100)
    approving.kill()
    approving.wait()
    is_killed.set()

    run = re.search(r"--resume (\S+)", asked.stdout)[1]
    resumed = json.loads(graft.cli("do", "--resume", run, "--json", expect=3).stdout)
    assert (resumed["outcome"], crew.asked["one"]) == ("over_budget", 1)
    assert [each["status"] for each in resumed["steps"]] == ["succeeded", "waiting", "pending"]
    graft.cli("reject", *resumed["awaits"])
    assert re.search("outcome +over_budget", graft.cli("do", "--resume", run, expect=1).stdout)


def test_a_person_is_interviewed_revises_the_plan_and_watches_the_graph(graft, provider, remote):
    interview = [{"question": "Whole numbers only?"}, {"design": "Whole numbers."}]
    crew = provider.script = Crew([ONE], interview=interview)
    with Terminal(graft, "do", "Add sums", "--repo", remote.url, "--interview") as terminal:
        assert "Whole numbers only?" in terminal.until("for later: ", "Yes\n")
        assert CHECK in terminal.until("for later: ", "revise Keep it short\n")
        terminal.until("for later: ", "yes\n")
        assert "✓ integrate" in terminal.until("proposed: ")
        assert terminal.process.wait(30) == 0
    assert "Keep it short" in crew.briefs["planner"]


def test_a_chat_plans_and_then_runs(graft, provider, remote):
    crew = provider.script = Crew([ONE])
    lines = "/run\n/plan Add some sums\n/run\n"
    done = graft.cli("chat", "--repo", remote.url, input=lines)
    assert "no plan yet" in done.stderr
    assert re.search(r"(?s)goal +Add some sums.*awaiting_plan.*outcome +proposed", done.stdout)
    assert (crew.asked["planner"], crew.asked["one"]) == (1, 1)


def test_a_workflow_shows_its_steps(graft):
    steps = '[steps.say]\nkind = "command"\nrun = "echo hi"\n'
    steps += '[steps.leave]\nkind = "approval"\nsummary = "{{steps.say}}?"\n'
    done = graft.cli("run", graft.add({"workflow.toml": steps}).name, expect=3)
    assert re.search(r"(?s)say succeeded.*leave waiting.*graft review apr_", done.stderr)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a goal"),
        (["desing.md"], "no file or folder"),
        (["Add sums"], "no git repo"),
        (["Add sums", "--resume=run_1"], "as it is"),
    ],
)
def test_bad_usage_is_explained(graft, tmp_path, arguments, cause):
    assert cause in graft.cli("do", *arguments, cwd=tmp_path, expect=2).stderr
