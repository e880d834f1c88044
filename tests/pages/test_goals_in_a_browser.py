"""Goals and workflows, as a person sees them."""

import json
import re
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.pages.looking import is_only_text, is_sound, press, says
from tests.pages.planted import markup
from tests.support import goals
from tests.support.browser import PHONE

WORKFLOW = f"""
[steps.ask]
kind = "approval"
title = {json.dumps(markup("title"))}
each = "{{{{event.payload.for}}}}"
summary = "Pay {{{{item}}}}"

[steps.never]
kind = "approval"
when = "{{{{event.payload.is_on}}}}"
summary = "Never"

[steps.last]
kind = "approval"
needs = ["ask"]
summary = "Last"
"""


@pytest.fixture(scope="module")
def graft(shared_graft):
    return shared_graft


def graph_shows(page, **statuses):
    expect(page.locator(".graph .step :is(a, strong)")).to_have_text(list(statuses))
    expect(page.locator(".graph .step .badge")).to_have_text(list(statuses.values()))


def test_a_goal_goes_from_the_form_to_a_branch(page, graft, provider):
    def task(name, *needs):
        said = {"text": markup("task"), "reason": markup("reason")}
        return goals.task(name, *needs, check=f"grep {name} notes # {markup('check')}", **said)

    def late(request):
        assert go_on.wait(100)
        return {"notes": "two\n"}

    go_on, remote = threading.Event(), graft.remote({"notes": ""})
    work = {
        "one": [{"notes": "one\n"}],
        "two": [late],
        "integrate/resolve": [{"notes": "one two\n"}],
    }
    provider.script = goals.Crew(
        *[[task("one", "two"), task("two", "one")]] * 3,
        [task("one"), task("two")],
        work=work,
        objections=[[markup("objection")]],
        interview=[{"design": markup("design")}],
    )
    page.goto("/runs")
    page.get_by_role("link", name="Start a goal").click()
    page.get_by_label("What should be done").fill(markup("goal"))
    page.get_by_label("Git URL").fill(remote.url)
    page.get_by_label("Ask me questions").check()
    page.get_by_text("Branch, budget").click()
    page.get_by_label("Budget in dollars").fill("2.5")
    is_sound(page)
    press(page, "Start")
    says(page, "cannot be approved: there is a cycle", ".asking")
    path = urlsplit(page.url).path
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.get_by_label("Comment").fill("No cycle, please")
    press(page, "Request changes")
    says(page, "objection", ".asking")

    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Add sums", exact=True).click()
    for words in ("$2.50", "worker: balanced", "2 tasks", "U+202E"):
        says(page, words)
    planned = ["goal", "design", "task", "reason", "check", "objection"]
    for each in (path, page.url):
        is_only_text(graft, each, planned)
    is_sound(page)
    press(page, "Approve")
    says(page, "approved", "#decision")

    page.goto(path)
    graph_shows(page, one="succeeded", two="running", integrate="to come")
    is_sound(page)
    go_on.set()
    graph_shows(page, **dict.fromkeys(["one", "two", "integrate", "resolve"], "succeeded"))
    says(page, "it proposed a change")
    says(page, re.compile(r"Files\s*notes"))
    is_only_text(graft, path, ["goal", "design", "task", "check"])
    assert graft.api.get("/runs").text.count(f'href="{path}"') == 1
    assert "Make the merge whole" not in graft.api.get("/runs").text

    page.get_by_role("link", name="resolve").click()
    says(page, "The host saw it pass", ".timeline")
    is_only_text(graft, page.url, ["check"])
    expect(page.get_by_role("button", name=re.compile("Retry|Fork"))).to_have_count(0)
    page.get_by_role("link", name="The step integrate").click()
    page.get_by_role("link", name="All the steps").click()
    page.get_by_role("link", name="Add sums", exact=True).click()
    says(page, "to the new branch graft-goal-", "#decision")
    expect(page.locator("summary", has_text="grep").locator(".badge")).to_have_text(["passes"] * 2)
    is_only_text(graft, page.url, ["goal", "check"])
    is_sound(page)
    commit = graft.get(f"approvals/{page.url.rpartition('/')[2]}")["commit"]
    assert not remote.holds(commit)
    press(page, "Approve")
    says(page, "Pushed", "#decision")
    expect(page.locator("main")).not_to_contain_text(re.compile("broke|revert|held|loading"))
    assert remote.holds(commit)


def test_a_goal_that_stops_at_its_plan_shows_that_to_those_who_may_read_it(graft):
    tasks = [goals.task("one", reason=markup("reason"))]
    remote = graft.remote({"notes": ""})
    planned, waiting = (
        goals.start(graft, remote, tasks=tasks, stop_after=each) for each in ("plan", None)
    )
    plan = goals.awaited(graft, waiting)
    assert goals.settled(graft, planned)["outcome"] == "planned"
    is_only_text(graft, f"/runs/{planned['id']}", ["reason"])
    is_only_text(graft, f"/agents/default/{planned['agent']}", [])
    assert graft.api.get(f"/inbox/group?id={plan['id']}").status_code == 400
    with graft.client(graft.post("tokens", name="Cal", role="caller")["token"]) as caller:
        said = caller.get(f"/runs/{waiting['id']}").text
        assert "Its plan waits for a reviewer" in said and plan["digest"] not in said
        assert caller.get("/runs/new").status_code == 403
    graft.post(f"runs/{waiting['id']}/abort")


def test_a_workflows_nested_steps_are_decided_from_its_graph(page, graft):
    agent = graft.add({"workflow.toml": WORKFLOW})
    run = graft.post(f"agents/{agent.name}/runs", payload={"is_on": False, "for": ["Ann", "Bo"]})
    page.goto(f"/runs/{run['id']}")
    waiting = dict.fromkeys(["ask", "1", "2"], "waiting")
    graph_shows(page, **waiting, never="skipped", last="to come")
    page.locator(".asking", has_text="Pay Ann").get_by_role("button", name="Approve").click()
    graph_shows(page, **waiting | {"1": "succeeded"}, never="skipped", last="to come")
    page.locator(".asking", has_text="Pay Bo").get_by_role("button", name="Reject").click()
    says(page, "A reviewer said no")
    says(page, "rejected 'Pay Bo'", ".graph .graph")
    is_only_text(graft, page.url, ["title"])
