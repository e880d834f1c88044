import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.evidence.reports import Report, read_junit
from tests.support import repos

SUITE = """
import pytest

class TestGroup:
    @pytest.mark.parametrize("value", ["a.b"])
    def test_member(self, value): pass

@pytest.fixture
def bad_teardown():
    yield
    raise ValueError

def test_torn(bad_teardown): pass
def test_skipped(): pytest.skip()
"""
RESULTS = st.dictionaries(
    st.sampled_from(["a.py::x", "a.py::y", "b.py::z"]),
    st.sampled_from(["passed", "failed", "skipped"]),
)


def report(results):
    return Report(
        commit="c",
        command="pytest",
        exit_code=int("failed" in results.values()) if results else 5,
        results=results,
    )


def test_pytests_own_report_is_read(tmp_path):
    repos.write(tmp_path, {"t/test_a.py": SUITE, "t/test_b.py": "import gone"})
    options = ["--junitxml=out.xml", "-o", "junit_family=xunit1", "--continue-on-collection-errors"]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, check=False
    )
    assert read_junit((tmp_path / "out.xml").read_text()) == {
        "t/test_a.py::TestGroup::test_member[a.b]": "passed",
        "t/test_a.py::test_torn": "failed",
        "t/test_a.py::test_skipped": "skipped",
        "t/test_b.py": "failed",
    }


@given(RESULTS, RESULTS)
def test_results_are_worse_exactly_when_a_pass_is_lost_or_a_failure_is_new(before, after):
    lost = any(result == "passed" != after.get(id) for id, result in before.items())
    new = any(result == "failed" != before.get(id) for id, result in after.items())
    assert bool(report(after).regressions(report(before), lambda id: True)) == (lost or new)


@pytest.mark.parametrize(
    ("command", "log", "is_evidence"),
    [
        ("python -m unittest", "Ran 3 tests in 0.1s\n\nOK (skipped=1)", True),
        ("python -m unittest", "Ran 3 tests in 0.1s\n\nOK (skipped=3)", False),
        ("python -m unittest", "Ran 0 tests in 0.0s\n\nOK", False),
        ("node --test", "# tests 1\n# pass 0\n", False),
        ("grep -q pytest pyproject.toml", "", True),
        ("cd a && python -m pytest", "", False),
    ],
)
def test_a_clean_exit_with_no_test_passed_is_no_evidence(command, log, is_evidence):
    report = Report(commit="c", command=command, exit_code=0, results=None, log=log)
    assert report.is_evidence == is_evidence
