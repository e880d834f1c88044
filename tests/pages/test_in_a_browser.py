"""One browser, one host and one signed-in page serve all of these."""

import re

import pytest
from playwright.sync_api import expect

from tests.pages.looking import is_only_text, is_sound, press, says
from tests.pages.planted import TOOLS, markup, plant_repair, plant_requests
from tests.support import repos
from tests.support.browser import DESKTOP, PHONE
from tests.support.errands import Errands
from tests.support.host import Agent, Graft, eventually
from tests.support.models import call
from tests.support.outside import Service

TALKER = f"""
host.emit("Let me see. ")
while not (host.data_dir / "go").exists():
    time.sleep(0.05)
host.chat([dict(role="user", content=event.text)], tools={TOOLS})
host.emit("Refunded.")
"""
SLOW_TO_LOAD = """
import json, pathlib, sys, time
data_dir = json.loads(pathlib.Path(sys.argv[1], "plan.json").read_text())["data_dir"]
while not pathlib.Path(data_dir, "loads").exists():
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def graft(tmp_path_factory, provider_server):
    """Of its own, as these tests look at all that a host holds."""
    prices = {"input_cost_per_token": 1e-5, "output_cost_per_token": 1e-5}
    models = [provider_server.deployment("balanced", **prices)]
    with Graft(tmp_path_factory.mktemp("pages"), model_list=models).without_docker() as host:
        yield host


@pytest.fixture(scope="module")
def planted(graft, provider_server):
    with Service() as service:
        return plant_requests(graft, provider_server, service)


def test_a_repo_is_added_broken_repaired_and_approved_by_keyboard(page, graft):
    remote = graft.remote(repos.agent())
    page.goto("/")
    page.get_by_label("Git URL").fill(remote.url + "-misspelt")
    press(page, "Add")
    says(page, "misspelt", "#notice")
    page.get_by_label("Git URL").fill(remote.url)
    press(page, "Add")
    says(page, "healthy")
    agent = Agent(graft, remote, page.url.rpartition("/")[2])
    agent.output()

    page.goto("/inbox")
    broken = remote.rename("agent.py", "renamed.py")
    agent.output()
    proposal = agent.proposal()
    says(page, proposal["summary"])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    says(page, 'main = "renamed"', ".diff .added")
    for words in (broken[:10], "The agent still serves", "loading in a fresh", "no model calls"):
        says(page, words)
    is_sound(page)
    page.keyboard.press("a")
    page.keyboard.press("Enter")
    says(page, "Pushed", "#decision")
    assert agent.run()["commit"] == proposal["commit"]


def test_a_repo_is_watched_as_it_loads_and_a_run_shows_each_stage(page, graft):
    remote = graft.remote(repos.agent(top=SLOW_TO_LOAD))
    page.goto("/agents")
    page.get_by_label("Git URL").fill(remote.url)
    press(page, "Add")
    says(page, "Load it in a sandbox", "#adding [aria-current]")
    expect(page.locator("#adding .badge")).to_have_text(["done", "done", "running"])
    name = page.locator("#adding h3").inner_text()
    says(page, "loading", f"tr:has-text('{name}')")
    is_sound(page)
    with graft.client(graft.post("tokens", name="Red", role="admin", team="red")["token"]) as red:
        assert name not in red.get("/agents").text

    run = graft.post(f"agents/{name}/runs")  # it joins the load that is under way
    eventually(lambda: "Load it in a sandbox" in graft.api.get(f"/runs/{run['id']}").text)
    (graft.home / "data" / graft.get(f"agents/{name}")["id"] / "loads").touch()
    says(page, "healthy", ".heading")

    agent = Agent(graft, remote, name)
    assert graft.get(f"runs/{run['id']}", wait=True)["status"] == "succeeded"
    remote.commit({"agent.py": repos.module("return 2", "import time; time.sleep(0.3)")})
    cold, warm = agent.run(), agent.run()
    for each, stages in ((run, ["load"]), (warm, []), (cold, ["build", "load"])):
        page.goto(f"/runs/{each['id']}")
        expect(page.locator(".timeline .badge")).to_have_text(["queue", "fetch", *stages])
    says(page, re.compile(r"sandbox\s+([3-9]\d\d ms|[\d.]+ s)"), ".timeline")


def test_a_repair_is_rejected_on_a_phone_and_a_stale_one_cannot_be_approved(page, graft, provider):
    provider.play(markup("answer"))
    agent = plant_repair(graft)
    stale = agent.proposal()
    is_only_text(graft, f"/inbox/{stale['id']}", ["diagnosis", "diff"])
    is_only_text(graft, f"/repairs/{agent.repair()['id']}", ["diagnosis", "answer"])
    is_only_text(graft, f"/agents/default/{agent.name}", ["diagnosis"])
    page.set_viewport_size(PHONE)
    page.goto(f"/inbox/{stale['id']}")
    says(page, "U+202E", ".diff")
    is_sound(page)

    page.route("**/inbox/*", lambda poll: poll.abort())  # so the page does not learn of the push
    head = agent.remote.rename("agent.py", "renamed.py", **{"renamed.py": repos.module("pass")})
    agent.output()
    assert graft.get(f"approvals/{stale['id']}")["status"] == "superseded"
    with page.expect_response("**/approve") as answer:
        press(page, "Approve")
    assert answer.value.status == 409
    page.unroute_all()
    says(page, "can no longer be approved", "#decision")

    page.goto(f"/inbox/{agent.proposal()['id']}")
    page.get_by_label("Comment").fill("Keep the old name")
    press(page, "Reject")
    says(page, "Nothing was pushed", "#decision")
    assert agent.run()["commit"] != head
    page.goto("/inbox/history?q=OLD+name")
    expect(page.locator("tbody tr")).to_have_text([re.compile("rejected")])


def test_held_events_are_chosen_and_the_agent_is_steered(page, graft):
    agent = graft.add(repos.agent(top="EMPTY = json.dumps({})"))
    old, new = (agent.run(markup(text)) for text in ("old", "new"))
    path = f"/inbox/{agent.proposal()['id']}"
    for each in (path, "/inbox"):
        is_only_text(graft, each, ["old", "new"])
    page.goto(path)
    says(page, "The agent is down. 2 events held")
    press(page, "Request changes")
    says(page, "Say what should change", "#notice")
    page.get_by_label("Held events to run").select_option("newest")
    press(page, "Approve")
    says(page, "Pushed", "#decision")
    ended = [graft.get(f"runs/{run['id']}", wait=True)["status"] for run in (old, new)]
    assert ended == ["aborted", "succeeded"]

    page.goto(f"/agents/default/{agent.name}")
    page.get_by_text("Add a webhook", exact=True).click()
    press(page, "Add")
    expect(page.locator("output[name=secret]")).to_be_visible()
    for button, health in (("Pin", "pinned"), ("Pause", "paused"), ("Resume", "pinned")):
        press(page, button)
        says(page, health, ".heading")
    page.locator("#triggers a").click()
    press(page, "Send a test")
    says(page, "succeeded", "#deliveries")


def test_a_chat_streams_survives_a_reload_and_asks_inline(page, graft, provider):
    provider.play(call("refund", order=7))
    agent = graft.add(repos.agent(TALKER, "import time", needs_approval=["refund"]))
    page.goto(f"/chat/default/{agent.name}")
    page.get_by_label("Message").fill("My money, please")
    page.keyboard.press("Enter")
    says(page, "Let me see.", ".streaming")
    page.reload()
    says(page, "Let me see.", ".streaming")
    page.get_by_label("Message").fill("A draft")
    (graft.home / "data" / graft.get(f"agents/{agent.name}")["id"] / "go").touch()
    says(page, '{"order": 7}', ".asking")
    press(page, "Approve")
    expect(page.locator(".answer .prose:not(.streaming)")).to_have_text("Let me see. Refunded.")
    says(page, "refund", ".tool >> nth=0")
    expect(page.get_by_label("Message")).to_have_value("A draft")

    page.goto("/chat")
    page.get_by_role("link", name="My money, please").click()
    page.get_by_role("link", name="See the run").click()
    page.get_by_text("Prompt and answer").click()
    says(page, "My money, please", ".timeline")
    press(page, "Fork")
    page.get_by_role("link", name="Compare with the original").click()
    says(page, "Two runs")


def test_a_run_is_watched_aborted_and_retried(page, graft):
    agent = Errands.on(graft, "import time")
    page.goto(f"/runs?agent={agent.name}")
    says(page, "No run matches")
    run = agent.begin("host.emit('Working'); time.sleep(100)", "A long job")
    page.get_by_role("link", name="A long job").click()
    says(page, "Working", ".streaming")
    press(page, "Abort")
    says(page, "aborted", ".heading")
    graft.api.put(f"/api/agents/{agent.name}/pause")
    press(page, "Retry")
    says(page, "queued", ".heading")
    assert run["id"] not in page.url


def test_writes_are_decided_in_a_group_by_two_and_allowed_always(page, graft):
    agent = Errands.on(graft)
    with Service() as service:
        agent.grant(hosts={service.url: {}})
        runs = [agent.do(f"host.http('POST', {service.url!r}, content='n{n}')") for n in range(3)]
        page.goto("/inbox")
        for box in page.locator("tr", has_text=agent.name).get_by_role("checkbox").all()[:2]:
            box.check()
        press(page, "Review the ticked ones together")
        press(page, "Approve 2")
        says(page, "Back to the inbox")
        assert sorted(service.writes) == ["n1", "n2"]

        agent.set_policy(reviewers=2)
        page.goto(f"/runs/{runs[0]['id']}")
        page.get_by_label("Always allow").check()
        press(page, "Approve")
        says(page, "2 different reviewers, and has 1")
        token = graft.post("tokens", name="Bo", role="reviewer")["token"]
        with graft.client(token) as second:
            request = agent.request()
            vote = {"digest": request["digest"], "always": True}
            second.post(f"/api/approvals/{request['id']}/approve", json=vote)
        says(page, "succeeded", ".heading")
    page.goto(f"/agents/default/{agent.name}")
    page.locator("tr", has_text="Always allowed").get_by_role("button").click()
    expect(page.locator("main")).not_to_contain_text("Always allowed")


def test_a_viewer_signs_in_with_a_token_made_here_and_is_refused(page, browser, graft, planted):
    page.goto("/settings/secrets")
    page.get_by_label("Name").fill("KEY")
    page.get_by_label("Value").fill("a-value-to\nkeep-hidden")
    expect(page.get_by_label("Value")).to_have_value("a-value-to\nkeep-hidden")
    press(page, "Set")
    says(page, "KEY", "table")
    assert "a-value" not in page.content()
    page.goto("/settings/tokens")
    page.get_by_label("Holder").fill("Vi")
    page.get_by_label("Expires").select_option("In a day")
    press(page, "Make")
    says(page, "graft_", "output")

    request = planted[0].listed("approvals", status="pending")[0]
    with browser.new_page(base_url=graft.url) as viewer:
        viewer.goto(f"/inbox/{request['id']}")
        viewer.get_by_label("Token").fill(page.locator("output").inner_text())
        press(viewer, "Sign in")
        says(viewer, "Only a reviewer can decide this")
        expect(viewer.get_by_role("button", name="Approve")).to_have_count(0)
        proof = {"graft-csrf": viewer.get_attribute("[name=graft-csrf]", "content")}
        path, seen = f"/api/approvals/{request['id']}/approve", {"digest": request["digest"]}
        assert "role reviewer" in viewer.request.post(path, data=seen, headers=proof).text()
        assert viewer.goto("/settings/tokens").status == 403
        says(viewer, "This needs the role admin")
        press(viewer, "Sign out")
        says(viewer, "Sign in", "h1")


def test_planted_markup_is_text_on_every_page(graft, planted):
    for path, fields in planted[1].items():
        is_only_text(graft, path, fields)


def test_no_page_shows_another_teams_things(graft, planted):
    agent, pages = planted
    with graft.client(graft.post("tokens", name="Red", role="admin", team="red")["token"]) as red:
        for path in pages:
            response = red.get(path)
            if re.search(r"(run|apr|call|hook)_|/default/", path):
                assert response.status_code in (403, 404), path
            assert agent.name in path or agent.name not in response.text, path
            assert 'href="/agents/default/' not in response.text, path
        assert "No runs in this period" in red.get("/overview").text
        assert "No runs yet" in red.get("/runs").text
        assert red.get(f"/runs?agent=default/{agent.name}").status_code == 403
        models = [client.get("/settings/models").text for client in (graft.api, red)]
        assert [("balanced" in each, "openai/" in each) for each in models] == [(1, 1), (1, 0)]


def test_each_kind_of_page_is_accessible_and_fits(page, planted):
    """The four ways to see a page take turns, as each check costs about half a second."""
    kinds = {re.sub(r"_\w+|\?.*", "", path): path for path in planted[1]}
    for number, path in enumerate(kinds.values()):
        page.set_viewport_size(PHONE if number % 2 else DESKTOP)
        page.emulate_media(color_scheme="dark" if number % 4 > 1 else "light")
        page.goto(path)
        is_sound(page)
