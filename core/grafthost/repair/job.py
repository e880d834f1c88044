"""One attempt at one repair."""

from collections.abc import Sequence
from dataclasses import dataclass

from grafthost.errors import GraftError
from grafthost.forges.text import inert_line
from grafthost.ledger.tables import Repair, Run
from grafthost.repair.patches import Earlier
from grafthost.repos.failures import Failure
from grafthost.repos.mirror import Mirror
from grafthost.repos.sources import Release
from grafthost.runtime.boxes import Provisions
from grafthost.runtime.sandboxes.base import Sandbox


class GaveUp(GraftError):
    """No patch can be offered. The message is the diagnosis that a person gets instead."""


@dataclass
class Candidate:
    commit: str
    summary: str
    proposed_by: str
    explanation: str = ""
    is_revert: bool = False
    feedback: str = ""  # why it was turned down


@dataclass(frozen=True)
class Job:
    repair: Repair
    failure: Failure
    mirror: Mirror
    last_good: Release | None
    sandbox: Sandbox  # where patches are worked out
    provisions: Provisions
    event: Run | None  # the run that met the failure
    successes: Sequence[Run]
    earlier: Sequence[Earlier]  # proposals for this repo, newest first

    @property
    def known_good(self) -> Sequence[str]:
        return self.last_good.packages if self.last_good else ()

    def message(self, summary: str, author: str) -> str:
        """Only the host's own words: a forge acts on phrases such as "closes #1" in a message."""
        kind = self.failure.kind.replace("_", " ")
        cause = "failed in a run" if kind == "run" else f"did not load ({kind})"
        why = f"{self.failure.origin.commit[:10]} {cause}. Proposed by {author}."
        return f"{inert_line(summary, 200)}\n\n{why}\n"
