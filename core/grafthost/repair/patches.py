"""What a reviewer is asked to approve."""

from typing import NamedTuple

from pydantic import BaseModel, computed_field

from grafthost.common.folders import digest
from grafthost.critics import Finding
from grafthost.evidence.examiner import Evidence, Tested
from grafthost.evidence.replays import Replayed
from grafthost.forges import Destination
from grafthost.ledger.tables import DEFAULT_TEAM, Approval, ApprovalStatus
from grafthost.repos.sources import Pin, Source

MAX_DIFF_CHARACTERS = 1_000_000


class Proof(Evidence):
    reproduced: str = ""  # the failure, as it happened again without the patch
    replays: list[Replayed] = []
    findings: list[Finding] = []
    checks: list[Tested] = []  # a goal's, and those of its tasks

    @property
    def log_of_a_failure(self) -> str:
        return next((each.log for each in (*self.checks, self.tests) if each and not each.ok), "")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def inconclusive(self) -> bool:
        return any(each.verdict == "inconclusive" for each in self.replays)


class Patch(BaseModel):
    """One commit, where it will go, and why it should."""

    url: str
    ref: str
    path: str = ""
    named_by: str | None = None  # the repo that named this one, if the operator did not
    team: str = DEFAULT_TEAM
    destination: Destination
    base: str
    commit: str
    diff: str
    is_revert: bool = False
    reverts: str | None = None  # the approval of a repair that this one takes back
    goal: str | None = None  # the run of the goal or workflow that made it, if no repair did
    head: str | None = None  # its new branch
    closes: int | None = None  # the issue that it is for
    diagnosis: str
    traceback: str = ""
    proposed_by: str
    explanation: str = ""  # the proposer's own words, which are not evidence
    sandbox: str  # where it was worked out
    evidence: Proof

    @property
    def pin(self) -> Pin:
        source = Source(
            url=self.url, ref=self.ref, path=self.path, named_by=self.named_by, team=self.team
        )
        return Pin(source=source, commit=self.commit, branch=self.ref)


class Earlier(NamedTuple):
    approval: Approval
    patch: Patch
    was_reverted: bool

    @property
    def is_refused(self) -> bool:
        return self.was_reverted or self.approval.status == ApprovalStatus.REJECTED


def essence(diff: str) -> str:
    """The same for one change, wherever in its files it lands."""
    return digest([line for line in diff.split("\n") if line.startswith(("+", "-"))])
