"""What a step's run is given, and what it gives back."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel

from grafthost.errors import GraftError
from grafthost.graphs.steps import Step
from grafthost.repos.sources import Pin

SOURCE = "step"  # of its event


class Stopped(GraftError):
    """Its kind is the outcome's name."""

    KINDS = ("rejected", "unproven", "stalemate", "looping", "conflict", "over_budget")

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Context(BaseModel):
    """What all the steps of a graph share."""

    pins: tuple[Pin, ...]  # the repo's comes first
    purpose: str
    design: str = ""
    documents: dict[str, str] = {}  # by title
    background: dict[str, str] = {}  # likewise
    comments: list[str] = []  # of reviewers, on earlier results
    checks: list[str] = []  # all that the graph will run
    model: str | None = None  # for a step that names none
    approved: dict[str, list[str]] = {}  # with a plan: each role's model, and its fallbacks
    closes: int | None = None
    conflicts: list[str] | None = None  # given to a task that is to make a merge whole

    @property
    def base(self) -> Pin:
        return self.pins[0]

    @property
    def is_for_a_merge(self) -> bool:
        return self.conflicts is not None

    def pins_at(self, commit: str) -> list[Pin]:
        return [self.base.at(commit), *self.pins[1:]]


class Changes(BaseModel):
    """What has been done to the repo's files on the way to a step."""

    heads: list[str] = []  # commits that are still to be merged
    checks: list[str] = []  # of the tasks among them
    accounts: list[str] = []  # the workers' own words
    remarks: list[str] = []  # the host's, for the reviewer

    @classmethod
    def joined(cls, parts: Iterable["Changes"]) -> Self:
        parts = list(parts)
        return cls(
            **{
                name: list(dict.fromkeys(each for part in parts for each in getattr(part, name)))
                for name in cls.model_fields
            }
        )

    def then(self, commit: str, **more: list[str]) -> "Changes":
        return Changes.joined([self.model_copy(update={"heads": [commit]}), Changes(**more)])


class Order(BaseModel):
    step: Step
    inputs: dict[str, Any]  # by reference
    context: Context
    changes: Changes


class Result(BaseModel):
    output: Any = None
    changes: Changes
