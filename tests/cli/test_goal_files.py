import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grafthost.cli import goal_files
from grafthost.errors import GraftError
from tests.support import repos

TASK = "---\ncheck: pytest test_sum.py\n---\nAdd a sum.\n"
WORDS = st.text(st.sampled_from("ab é→'\"#:!-[]{}|>&*\\\n"), min_size=1).map(str.strip).filter(bool)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repos.write(tmp_path, {"my plans/the design.md": "# Export\nAs CSV.", "README.md": "Hello"})
    return tmp_path


def test_task_files_are_read_as_people_save_them(here):
    later = "\ufeff--- \r\nCheck: ! grep -q 'a: #b' x\r\nneeds: Add the café.md, sum\r\nchanges-tests: yes\r\n---\r\nDo\r\nit."
    files = {"Add the café.md": TASK, "sum.md": TASK, "._sum.md": "", "notes.txt": ""}
    repos.write(here / "tasks", files | {"README.md": "# Sums"})
    (here / "tasks/later.MD").write_bytes(later.encode())
    goal = goal_files.read("tasks/")
    assert (goal["text"], goal["documents"]) == ("Sums", [{"name": "README.md", "text": "# Sums"}])
    assert [task["name"] for task in goal["tasks"]] == ["add-the-cafe", "later", "sum"]
    assert goal["tasks"][1] == {
        "name": "later",
        "text": "Do\nit.",
        "reason": "",
        "check": "! grep -q 'a: #b' x",
        "needs": ["add-the-cafe", "sum"],
        "changes_tests": True,
    }


def test_front_matter_may_have_no_break_spaces(here):
    repos.write(here / "pasted", {"a.md": TASK.replace(" ", "\N{NO-BREAK SPACE}", 2)})
    assert goal_files.read("pasted")["tasks"][0]["check"] == "pytest test_sum.py"


def test_one_file_without_a_check_makes_them_all_documents(here, capsys):
    repos.write(here / "tasks", {"a.md": TASK, "b.md": "Think."})
    goal = goal_files.read("tasks")
    assert ("tasks" in goal, [each["name"] for each in goal["documents"]]) == (
        False,
        ["a.md", "b.md"],
    )
    assert "no `check` in: b.md" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TASK.replace("check", "chek"), "did you mean 'check'?"),
        (TASK.replace("check:", "need: a\ncheck:"), "did you mean 'needs'?"),
        (TASK.replace("check: ", "check:"), "with the space"),
        (TASK.replace("check:", "needs: [a\ncheck:"), "not valid YAML"),
        (TASK.replace("check:", "check: true\ncheck:"), "`check` twice"),
        (TASK.replace("\n---", ""), "must end with a line of ---"),
        ("\ufeff \r\n", "is empty"),
        (TASK.replace("Add a sum.", ""), "must say what to do"),
        (TASK.replace("pytest test_sum.py", ""), "`check` is empty"),
        (TASK.replace("pytest", "x" * 70_000), "over 64,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_task_is_named(here, text, cause):
    repos.write(here / "tasks", {"a.md": text})
    with pytest.raises(GraftError, match=r"a\.md") as refusal:
        goal_files.read("tasks")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "typed",
    ["tasks", "design.md", "my plan", "my plans/other one.md", "my plnas/the design.md", "./a b/"],
)
def test_a_mistyped_path_is_no_goal(here, typed):
    with pytest.raises(GraftError, match="no file or folder"):
        goal_files.read(typed)


@pytest.mark.parametrize(
    "typed",
    [
        "Fix README.md",
        "Mend docs/intro.md",
        "/health should answer",
        "~5% faster",
        "修复导出",
        "Go on " * 900,
    ],
    ids=lambda value: value[:20],
)
def test_a_sentence_may_name_a_file(here, typed):
    assert goal_files.read(typed) == {"text": typed}


@settings(max_examples=40)
@given(st.sampled_from(["sum", "design"]), WORDS, WORDS, WORDS, st.booleans())
def test_what_is_written_is_read_back(name, text, check, reason, changes_tests):
    first = {"name": name, "text": text, "reason": reason, "check": check, "needs": []}
    tasks = [first | {"changes_tests": changes_tests}]
    with tempfile.TemporaryDirectory() as folder:
        goal_files.write(Path(folder), reason, text, check, tasks)
        assert goal_files.read(os.fspath(folder)) == {
            "text": reason,
            "documents": [{"name": "design.md", "text": text}],
            "check": check,
            "tasks": tasks,
        }
