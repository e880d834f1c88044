"""From a goal to a plan: the interview, the drafts and their critics."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel

from grafthost import prompts
from grafthost.common.formats import Model
from grafthost.door.requests import result
from grafthost.door.run_visit import RunVisit
from grafthost.errors import GraftError, Refused
from grafthost.goals.intake import Intake
from grafthost.goals.shapes import MAX_TASKS, Goal, Plan, Task
from grafthost.graphs.graph import faults_of_order
from grafthost.settings.goals import GoalSettings

ROUNDS, QUESTIONS = 3, 5
_ENDS_WELL = re.compile(
    r"(^|;|\|\||\n)\s*(true|:|exit( 0)?|(echo|printf)\b[^|&;\n]*|pwd|ls)\s*;?\s*$"
    r"|\|\s*(tail|head|cat|tee)\b[^|&;\n]*$|^\s*(#.*)?$"
)
_LEAVES_EARLY = re.compile(r"\bexit [1-9$]|\bset -\w*e|pipefail")


class Draft(BaseModel):
    plan: Plan
    objections: list[str]


class _Turn(BaseModel):
    question: str | None = None
    design: str = ""


class _Critique(BaseModel):
    objections: list[str]


def faults(tasks: Sequence[Task]) -> Iterator[str]:
    """The deterministic critics. A plan with any of these faults cannot be approved."""
    if not 1 <= len(tasks) <= MAX_TASKS:
        yield f"a plan has from 1 to {MAX_TASKS} tasks, and this has {len(tasks)}"
    for name, count in Counter(each.name for each in tasks).items():
        if count > 1:
            yield f"{count} tasks are named {name}"
    yield from faults_of_order({each.name: each.needs for each in tasks})
    for each in tasks:
        if _ENDS_WELL.search(each.check) and not _LEAVES_EARLY.search(each.check):
            yield f"the check of {each.name} cannot fail: `{each.check}`"


@dataclass
class Planner:
    visit: RunVisit
    settings: GoalSettings
    goal: Goal
    intake: Intake
    baseline: str  # how the checks fare before any work
    design: str = ""

    async def interview(self) -> None:
        """Write the design. A person who rejects a question ends the interview."""
        talk: list[str] = []
        left = QUESTIONS if self.goal.interview else 0
        while True:
            more = {"The interview so far": "\n\n".join(talk), "Questions left": str(left)}
            turn = await self._ask(f"interview {len(talk)}", "interviewer", _Turn, more)
            if not (turn.question and left):
                break
            try:
                answer = await result(self.visit.ask_person("question", turn.question))
                left -= 1
            except GraftError as error:
                if error.kind != Refused.kind:
                    raise
                answer, left = "(They would rather not say.)", 0
            talk.append(f"Q: {turn.question}\nA: {answer}")
        self.design = turn.design or "\n\n".join(talk)

    async def draft(self, revisions: Sequence[str], last: Plan | None) -> Draft:
        """The first plan that no critic objects to, or else the last, with the objections."""
        if self.goal.tasks and not revisions:
            return Draft(plan=Plan(title=self.goal.headline, tasks=self.goal.tasks), objections=[])
        objections: list[str] = []
        for number in range(1, ROUNDS + 1):
            key = f"{len(revisions) + 1}.{number}"
            self.visit.emit(f"Drafting the plan, round {number}.\n")
            asked = {"What the reviewer asks for": "\n".join([*self.goal.comments, *revisions])}
            more = {
                "Your last plan": last.model_dump_json() if last else "",
                "Objections to it": "\n".join(objections),
            }
            last = await self._ask(f"plan {key}", "planner", Plan, asked | more)
            unreasoned = [f"{each.name} has no reason" for each in last.tasks if not each.reason]
            objections = [*faults(last.tasks), *unreasoned]
            if not objections:
                shown = asked | {"The plan": last.model_dump_json()}
                critique = await self._ask(f"critique {key}", "critic", _Critique, shown)
                objections = critique.objections
            if not objections:
                break
        assert last
        return Draft(plan=last, objections=objections)

    async def _ask(self, key: str, role: str, shape: type[Model], more: dict[str, str]) -> Model:
        """Kept under its key, so that a replay after an upgrade still comes to the same plan."""
        goal, is_critic = self.goal, role == "critic"
        parts = {
            "The goal": goal.text,
            **goal.titled_documents,
            "The design": self.design,
            "The check of the whole": goal.check or "",
            "As things stand": self.baseline,
            **(self.intake.background if is_critic else self.intake.view),
            **more,
        }
        model = goal.model or (self.settings.critic if is_critic else self.settings.planner)
        ask = partial(prompts.ask, self.visit, role, prompts.sections(parts), shape, model)
        return await self.visit.once(key, shape, ask)
