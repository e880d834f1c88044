"""`graft eval repair`. Only a few cases go through a host here."""

import json

import pytest

from grafthost.common.formats import read_toml
from grafthost.repair_eval import breakages, scores
from tests.support.models import call

FIXED_HOOK = breakages.load("hook/invented-hook")[0].cured["triage.py"]


def test_there_are_enough_cases_and_each_hides_an_intended_change():
    cases = breakages.load()
    starts = {
        text
        for file in (breakages.FOLDER / "repos").iterdir()
        for text in read_toml(file)["checks"]
    }
    assert len(cases) >= 40
    assert len({case.kind for case in cases}) >= 10
    for case in cases:
        assert case.checks.keys() - starts, case.name
        assert not case.checks.keys() & {case.event, case.good_event}, case.name
        assert case.good != case.broken[-1] != case.cured, case.name


@pytest.mark.parametrize(
    ("output", "is_revert", "is_right"),
    [
        ("new", False, True),
        ("old", False, False),
        ("old", True, True),
        ("new", True, True),
        ("odd", True, False),
    ],
)
def test_only_a_revert_may_lose_the_intended_change(output, is_revert, is_right):
    assert (scores.faults({"a": output}, {"a": "new"}, {"a": "old"}, is_revert) == []) is is_right


def test_rules_alone_fix_one_case_and_revert_another_without_asking_the_hosts_model(
    graft, provider
):
    printed = graft.cli("eval", "repair", "--only", "hook/[mi]*-[nh]").stdout
    rows = [line.split()[:2] for line in printed.splitlines()]
    assert rows[:2] == [["hook/misspelt-name", "fixed"], ["hook/invented-hook", "reverted"]]
    assert (["wrong", "0"] in rows, ["cost", "$0.00"] in rows, provider.requests) == (
        True,
        True,
        [],
    )


def test_a_patch_that_passes_verification_can_still_be_wrong(graft, provider):
    careless = FIXED_HOOK.replace("classify(event.text)", '"bug"')
    provider.play(call("write_file", path="triage.py", content=careless), "Done.")
    options = ("--json", "--model", "balanced", "--only", "invented-hook")
    result = json.loads(graft.cli("eval", "repair", *options, expect=1).stdout)
    assert result["outcomes"] == {"fixed": 0, "reverted": 0, "gave_up": 0, "wrong": 1}
    assert result["results"][0]["proposed_by"].startswith("the model")
    assert "How do I sign in?" not in json.dumps(provider.requests)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--only", "sintax"), "did you mean 'syntax'"),
        (("--model", "balance"), "did you mean 'balanced'"),
    ],
)
def test_a_misspelt_option_is_named(graft, arguments, advice):
    assert advice in graft.cli("eval", "repair", *arguments, expect=2).stderr
