"""What a run of a repo's tests showed, and whether that is worse than another."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal
from xml.etree import ElementTree

from pydantic import BaseModel

Result = Literal["passed", "failed", "skipped"]
NO_TESTS_COLLECTED = 5  # pytest's exit code
_WORST_FIRST: list[Result] = ["failed", "skipped", "passed"]
_NO_NETWORK = re.compile(
    r"\b(URL|Connect(ion)?|Proxy|APIConnection)Error|gaierror|the door answers only|HTTP Error 403"
)
_NONE_PASSED = re.compile(
    r"^(Ran 0 tests|Ran (\d+) tests? .*\s+OK \(skipped=\2\)|\W pass 0$|\s*0 passing)", re.MULTILINE
)
_RUNS_PYTEST = re.compile(r"(^|[;&|]|\s-m)\s*pytest\b")


def read_junit(report: str) -> dict[str, Result]:
    """Results by pytest's id. A file that was not collected is listed under its own name."""
    results: dict[str, Result] = {}
    for case in ElementTree.fromstring(report).iter("testcase"):
        tags = {child.tag for child in case}
        result: Result = "skipped" if "skipped" in tags else "passed"
        if tags & {"failure", "error"}:
            result = "failed"
        id = _test_id(case)
        results[id] = min(result, results.get(id, result), key=_WORST_FIRST.index)
    return results


def needing_network(report: str) -> list[str]:
    return [
        _test_id(case)
        for case in ElementTree.fromstring(report).iter("testcase")
        if any(_NO_NETWORK.search(each.get("message", "")) for each in case)
    ]


class Report(BaseModel):
    commit: str
    command: str
    exit_code: int | None  # None if the command was stopped
    results: dict[str, Result] | None  # None if it wrote no report
    offline: list[str] = []  # tests that failed for want of a network
    log: str = ""
    obstacle: str | None = None  # why the command could not be started

    @property
    def ok(self) -> bool:
        nothing_to_run = self.exit_code == NO_TESTS_COLLECTED and self.results == {}
        return nothing_to_run or (self.exit_code == 0 and not self.with_result("failed"))

    @property
    def is_evidence(self) -> bool:
        """Stricter than `ok`: a run in which no test passed shows nothing."""
        if self.results is None:
            is_cut_short = _RUNS_PYTEST.search(self.command)  # which always reports
            return self.exit_code == 0 and not (is_cut_short or _NONE_PASSED.search(self.log))
        return self.ok and bool(self.with_result("passed"))

    def lost_since(self, before: "Report") -> list[str]:
        """The tests that ran before, whatever their result, and that no longer do."""
        passed = {_function_of(id) for id in self.with_result("passed")}
        ran = (*before.with_result("passed"), *before.with_result("failed"))
        return [
            f"{id} no longer runs" for id in ran if "::" in id and _function_of(id) not in passed
        ]

    @property
    def summary(self) -> str:
        if self.obstacle:
            return f"could not run: {self.obstacle}"
        if self.exit_code is None:
            return "did not finish"
        if self.results == {} and self.ok:
            return "no tests"
        if not self.results:
            return f"exit code {self.exit_code}, with no test results"
        counts = Counter(self.results.values())
        return ", ".join(f"{counts[each]} {each}" for each in _WORST_FIRST if counts[each])

    def with_result(self, result: Result) -> list[str]:
        return [id for id, found in (self.results or {}).items() if found == result]

    def regressions(self, before: "Report", still_written: Callable[[str], bool]) -> list[str]:
        """How this is worse. A test that its author has since deleted is not lost."""
        if self.obstacle:
            return [] if before.obstacle else [f"the tests {self.summary}"]
        now, then = self.results or {}, before.results or {}
        found = [
            f"{id} fails"
            for id in self.with_result("failed")
            if then.get(id, then.get(_file_of(id))) != "failed"
            and (id in then or id not in self.offline)
        ]
        functions = {_function_of(id) for id in now}
        for id in before.with_result("passed"):
            if now.get(id) == "skipped":
                found.append(f"{id} is now skipped")
            elif _function_of(id) not in functions and still_written(id):
                found.append(f"{id} no longer runs")
        if not found and before.ok and not self.ok and not self.with_result("failed"):
            found.append(f"`{self.command}` now fails: {self.summary}")
        if not found and before.results is not None and self.results is None:
            found.append(f"`{self.command}` no longer reports its tests")
        return found


def _test_id(case: ElementTree.Element) -> str:
    file, dotted_path, name = (case.get(each, "") for each in ("file", "classname", "name"))
    if not dotted_path:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    classes = dotted_path.removeprefix(module).strip(".").split(".")
    return "::".join(filter(None, [file, *classes, name]))


def _file_of(id: str) -> str:
    return id.partition("::")[0]


def _function_of(id: str) -> str:
    return id.partition("[")[0]
