"""What a heartbeat finds, and what it says of that."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from grafthost.common.folders import digest
from grafthost.forges.text import short_line
from grafthost.ledger.journal import Usage

Kind = Literal["failures", "spend", "approvals", "parked", "watch"]


class Flag(BaseModel):
    kind: Kind
    text: str
    is_new: bool = True
    # What makes it the same as an earlier one. Never a figure, which moves at every beat.
    causes: list[str] = Field([], exclude=True)

    @classmethod
    def of(cls, kind: Kind, text: str, *causes: object) -> Self:
        return cls(kind=kind, text=text, causes=[mark(kind, each) for each in causes])


def mark(kind: Kind, cause: object) -> str:
    """A cause, as a pulse remembers it."""
    return digest(kind, cause)[:16]


class Suggested(BaseModel):
    repo: str
    text: str
    run: str


class Brief(BaseModel):
    at: datetime
    flags: list[Flag]
    reflection: str = ""
    goals: list[Suggested] = []
    notes: list[str] = []  # what went wrong in making it
    usage: Usage = Usage.total([])

    @property
    def message(self) -> str:
        """An alert that is too long loses its middle, so that is where the old flags go."""
        facts = (f"- {'' if flag.is_new else 'Still: '}{flag.text}" for flag in self.flags)
        goals = (f"Suggested for {each.repo}: {short_line(each.text, 120)}" for each in self.goals)
        model = self.reflection and f"A model's view: {self.reflection}"
        ending = f"To see it all: graft heartbeat{'. To decide: graft review' * bool(self.goals)}"
        return "\n".join(filter(None, [*facts, *self.notes, model, *goals, ending]))
