"""A goal as it is asked for, and its plan."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from grafthost.common.formats import Strict
from grafthost.graphs.steps import Shell
from grafthost.settings.budgets import Quantity

SOURCE = "goal"  # of its event
MAX_TASKS = 50
MAX_CHARACTERS = 200_000
Line = Annotated[str, Field(min_length=1, max_length=200)]


class Task(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    text: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    reason: str = ""
    check: Shell
    needs: list[str] = []
    changes_tests: bool = False


class Plan(BaseModel):
    title: Line
    tasks: list[Task]
    model: Literal["fast", "balanced", "powerful"] = "balanced"


class Document(Strict):
    name: Line
    text: str = Field(max_length=MAX_CHARACTERS)


class Goal(Strict):
    text: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_CHARACTERS)]
    documents: list[Document] = Field([], max_length=MAX_TASKS)
    tasks: list[Task] | None = Field(None, max_length=MAX_TASKS)  # so that no model drafts them
    comments: list[str] = Field([], max_length=MAX_TASKS)  # of reviewers, on earlier results
    check: Shell | None = None  # of the whole
    interview: bool = False
    stop_after: Literal["design", "plan"] | None = None
    dollars: Quantity | None = None
    model: Line | None = None  # for every role
    worker: Line | None = None
    closes: int | None = Field(None, ge=1, le=10**12)  # an issue of its repo
    suggested_by: Line | None = None  # if no person asked for it

    @property
    def titled_documents(self) -> dict[str, str]:
        return {f"The file {each.name}": each.text for each in self.documents}

    @property
    def headline(self) -> str:
        return self.text.strip().splitlines()[0].lstrip("# ")[:200] or "Untitled"
