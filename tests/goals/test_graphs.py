"""Graphs as data: what is wrong with one, and how references are filled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.errors import GraftError
from grafthost.goals.planning import faults
from grafthost.goals.shapes import Task
from grafthost.graphs import references
from grafthost.graphs.graph import Workflow, faults_of_order

MODEL = '[steps.a]\nkind = "model"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (MODEL + 'prompt = "{{steps.a}}"', "there is a cycle: a needs a"),
        (MODEL + 'prompt = "{{steps.b}}"', "a needs 'b', which is not there"),
        (MODEL + 'prompt = "{{event.txt}}"', "a lacks the input event.txt; did you mean 'text'?"),
        (MODEL + 'prompt = "{{ evnt.text }}"', "did you mean 'event'?"),
        (MODEL + 'prompt = "{{item}}"', "only a step with `each` has an item"),
        (MODEL + 'prompt = "x"\neach = "{{item}}"', "only a step with `each` has an item"),
        (MODEL + 'prompt = "x"\nwhen = "not {{event.text}}"', "must be one reference"),
        (MODEL + 'promt = "x"', "did you mean 'prompt'?"),
        ('output = "{{steps.b}}"\n' + MODEL + 'prompt = "x"', "output lacks the input steps.b"),
        ('[steps.a]\nkind = "command"\nrun = "echo {{event.text}}"', "pass it in `env`"),
        ('[steps.a]\nkind = "agent"', "needs an agent to call, or a check"),
        ('[steps.a]\nkind = "evaluator"\nrubric = "Good"', "a rubric and the text"),
        ('[steps.a]\nkind = "modle"', "'model', 'agent', 'approval'"),
        ("", "steps: Field required"),
    ],
)
def test_a_fault_is_named(tmp_path, text, said):
    (file := tmp_path / "workflow.toml").write_text(text)
    with pytest.raises(GraftError) as raised:
        Workflow.read(file)
    assert said in str(raised.value)


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    text = MODEL + 'prompt = """Café\n{{event.text}}"""\n'
    (plain := tmp_path / "plain").write_text(text, "utf-8")
    (saved := tmp_path / "saved").write_text(text, "utf-8-sig", newline="\r\n")
    assert Workflow.read(saved) == Workflow.read(plain)


@given(st.lists(st.sets(st.integers(0, 5)), min_size=6, max_size=6))
def test_a_cycle_is_found_if_and_only_if_some_step_can_never_start(edges):
    needs = {str(name): list(map(str, needed)) for name, needed in enumerate(edges)}
    done = set()
    for _ in needs:
        done |= {name for name in needs if done.issuperset(needs[name])}
    assert bool(list(faults_of_order(needs))) == (done != needs.keys())


@given(st.text() | st.just("{{event.id}}"), st.text(st.characters(exclude_characters="{}")))
def test_what_is_filled_in_stays_text(value, around):
    inputs = {"event.text": value, "event.id": "read again"}
    assert references.fill_text(f"{around}{{{{event.text}}}}", inputs) == around + value


@pytest.mark.parametrize(
    ("check", "can_fail"),
    [
        *(
            (each, False)
            for each in ("true", " : ", "exit 0", "echo ok", "pytest; true", "# a", "a | tail -9")
        ),
        *(
            (each, True)
            for each in (
                "pytest && echo ok",
                "echo 1 | python a.py",
                "ls a",
                "trueish",
                "a || exit 1; echo ok",
            )
        ),
    ],
)
def test_a_check_must_be_able_to_fail(check, can_fail):
    assert (list(faults([Task(name="a", text="A", check=check)])) == []) == can_fail
