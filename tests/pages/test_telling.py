"""Pages say what is so, and what a decision will do. None of this needs a browser."""

from pathlib import Path

import pytest

from grafthost.common.text import harmless
from grafthost.door import suspicion
from grafthost.web.pages.filters import exact
from tests.pages.planted import Reading
from tests.support import repos
from tests.support.errands import Errands
from tests.support.host import Agent, decide
from tests.support.outside import Service
from tests.support.services import need


def words(client, path):
    return " ".join(Reading(client.get(path).raise_for_status().text).text.split())


def test_a_patch_from_its_first_vote_to_its_agents_removal(bare_graft):
    need("git")
    graft, remote = bare_graft, bare_graft.remote(repos.agent())
    remote.rename("agent.py", "moved.py")
    agent = Agent(graft, remote, graft.post("agents", url=remote.url)["name"])
    patch, shown, later = agent.proposal(), agent.run(), agent.run()
    assert f"{agent.name} down" in words(graft.api, f"/agents/default/{agent.name}")

    Errands.set_policy(agent, reviewers=2)
    stakes = decide(graft, patch, parked="none", events=[shown["id"]]).json()["stakes"]
    assert stakes["agent_is_down"]
    assert [each["is_dropped"] for each in stakes["parked"]] == [True, False]
    assert "chose to abort 1 held event" in words(graft.api, f"/inbox/{patch['id']}")
    Errands.set_policy(agent, reviewers=1)
    decide(graft, patch).raise_for_status()
    ended = [graft.get(f"runs/{run['id']}", wait=True)["status"] for run in (shown, later)]
    assert ended == ["aborted", "succeeded"]

    unpushed = graft.post(f"approvals/{patch['id']}/revert")
    said = words(graft.api, f"/inbox/{unpushed['id']}")
    assert "No critic" in said and "flagged nothing" not in said and "What broke" not in said
    repos.write(Path(remote.url), {"hooks/pre-receive": "#!/bin/sh\nexit 1\n"})
    Path(remote.url, "hooks/pre-receive").chmod(0o755)
    assert decide(graft, unpushed).is_error
    target = f"{unpushed['commit'][:10]} to {unpushed['destination']['branch']} at {remote.url}"
    assert f"tried to push {target}" in words(graft.api, f"/inbox/{unpushed['id']}")

    pending = graft.post(f"approvals/{patch['id']}/revert")
    graft.api.delete(f"/api/agents/{agent.name}")
    left = [graft.get(f"approvals/{each['id']}")["status"] for each in (patch, unpushed, pending)]
    assert left == ["approved", "superseded", "superseded"]


def test_an_ended_runs_page_knows_what_it_sent_and_that_its_wait_is_over(bare_graft):
    graft, agent = bare_graft, Errands.on(bare_graft)
    with Service() as service:
        agent.grant(hosts={service.url: {"write": True}})
        run = agent.do(f"host.http('POST', {service.url!r}); host.approve('Go on?')")
    graft.post(f"runs/{run['id']}/abort")
    said = words(graft.api, f"/runs/{run['id']}")
    assert "Superseded: Go on?" in said and " … " not in said
    with graft.client(graft.post("tokens", name="Cal", role="caller")["token"]) as caller:
        assert "repeat_writes" in caller.get(f"/runs/{run['id']}").text
    for team, is_listed in (("default", True), ("red", False)):
        listing = graft.api.get("/runs", params={"agent": f"{team}/{agent.name}"})
        assert (run["id"] in listing.raise_for_status().text) == is_listed


def test_a_suspicion_says_what_it_clears_and_what_it_leaves_out():
    whole, cut = (suspicion.summary_of("why", "x" * size) for size in (100_000, 101_234))
    assert "Later suspicious text" in whole and "not shown" not in whole
    assert "1,234 characters" in cut


@pytest.mark.parametrize("hidden", "\u200c\u200d\u200e\u200f\u061c\ufeff\ufe0f\u3164\U000e0041")
def test_nothing_hides_in_plain_text(hidden):
    assert harmless(f"a{hidden}b") == ascii(f"a{hidden}b")[1:-1]
    assert harmless(f"é{hidden * 9}").count(hidden) <= 1


def test_emoji_and_persian_are_left_as_they_are_spelt():
    text = "👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 می\u200cروم oui\u00a0!"
    assert harmless(text) == text


def test_a_body_shows_how_its_lines_end():
    assert Reading(str(exact("a\r\nb\nc\r"))).text == "a␍\nb\ncU+000D"
