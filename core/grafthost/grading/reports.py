"""What came of a set of evals."""

from typing import Literal, Self

from pydantic import BaseModel, computed_field

from grafthost.common.folders import digest
from grafthost.ledger.journal import Usage

# `inconclusive` says nothing of the agent: something that it needs was away, or was refused.
Outcome = Literal["passed", "failed", "inconclusive"]


class Result(BaseModel):
    name: str
    mark: str  # the case's identity
    is_dropped: bool
    outcome: Outcome
    reasons: list[str]
    run: str | None = None
    usage: Usage = Usage.total([])


class Report(BaseModel):
    commit: str
    model: str | None = None
    is_recorded: bool = False
    cases: list[Result] = []
    problem: str | None = None  # why there are no cases

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        outcomes = {case.outcome for case in self.cases}
        if not outcomes or "failed" in outcomes:
            return "failed"
        return "inconclusive" if "inconclusive" in outcomes else "passed"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def digest(self) -> str:
        """Of what was asked and how it fared: not of a commit, a time, or a model's wording."""
        return digest(sorted((case.mark, case.outcome) for case in self.cases))[:16]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def usage(self) -> Usage:
        return Usage.total(case.usage for case in self.cases)


class Comparison(Report):
    """A report, and how it differs from one of the same cases, if there is one."""

    baseline: Report | None = None
    regressions: list[str] = []
    improvements: list[str] = []

    @classmethod
    def of(cls, report: Report, baseline: Report | None = None) -> Self:
        pairs = list(zip(baseline.cases, report.cases, strict=True)) if baseline else []

        def went(*course: Outcome) -> list[str]:
            return [new.name for old, new in pairs if (old.outcome, new.outcome) == course]

        return cls(
            **dict(report),
            baseline=baseline,
            regressions=went("passed", "failed"),
            improvements=went("failed", "passed"),
        )
