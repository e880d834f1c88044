"""What a worker is told, when there is much to tell."""

import pytest

from grafthost import prompts
from grafthost.goals import briefing
from tests.support.goals import Crew, ended, go_on, proposal, start, task
from tests.support.host import Graft

LONG = "wörd " * 12_000


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_sections_are_cut_each_on_its_own_and_the_least_important_first(count):
    ranks = {"Design": LONG}, {f"File {n}": LONG for n in range(count)}, {"Lessons": "Be brief."}
    shorter = briefing.cuts(*ranks)
    assert set(shorter) == ({*ranks[1], "Lessons"} if count else set())
    assert all(each.endswith("more characters left out]") for each in shorter.values())
    assert all(shorter[title].startswith("wörd ") for title in ranks[1])
    whole = prompts.sections(ranks[0] | ranks[1] | ranks[2] | shorter)
    assert len(whole.encode()) <= briefing.ROOM_BYTES


def test_only_a_prompt_in_an_argument_is_cut(tmp_path, provider):
    command = ["sh", "-c", 'printf %s "$0" | grep -o "left out\\|Add one" > notes', "{task}"]
    settings = {"model_list": [provider.deployment("balanced")]}
    documents = [{"name": name, "text": LONG} for name in "ab"]
    goal = {"documents": documents, "tasks": [task("one", check="test -s notes")]}
    crew = provider.script = Crew(work={"one": [{"notes": "Done"}]})
    with Graft(tmp_path, goals={"workers": {"sh": {"command": command}}}, **settings) as graft:
        remote = graft.remote({"notes": ""})
        go_on(graft, start(graft, remote, **goal))
        assert crew.briefs["one"].count(LONG) == 2

        step, _ = go_on(graft, run := start(graft, remote, worker="sh", **goal))["steps"]
        assert "+left out\n+left out\n+Add one\n" in proposal(graft, run)["diff"]
        assert "The file a: cut short" in ended(graft, {"id": step["run"]})["emitted"]
