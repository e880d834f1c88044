"""An issue, whichever forge it is on, and which of them are wanted."""

from typing import Annotated, NamedTuple

from pydantic import Field

from grafthost.common.formats import Strict

Words = Annotated[str, Field(min_length=1, max_length=200)]


class Issue(NamedTuple):
    number: int
    url: str
    title: str
    body: str
    labels: list[str]
    milestone: str | None
    assignees: list[str]


class Wanted(Strict):
    """An issue must fit all that is given."""

    labels: list[Words] = Field([], max_length=20)
    milestone: Words | None = None
    assignee: Words | None = None
    search: Words | None = None

    @property
    def joined_labels(self) -> str:
        """Forges split this at every comma, so a label with one is left to `admits`."""
        return ",".join(label for label in self.labels if "," not in label)

    def admits(self, issue: Issue) -> bool:
        """Only the forge can judge `search`."""
        asked_and_had = (
            (self.labels, issue.labels),
            ([self.milestone], [issue.milestone]),
            ([self.assignee], issue.assignees),
        )
        return all(
            name.casefold() in (each.casefold() for each in had if each)
            for asked, had in asked_and_had
            for name in asked
            if name
        )
