"""Steps, and the order among them."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, model_validator

from grafthost.common.formats import Strict, read_toml, suggest, validate
from grafthost.graphs import references
from grafthost.graphs.steps import AgentStep, Name, Step

FILE = "workflow.toml"
MAX_STEPS = 200
EVENT_FIELDS = ("id", "source", "type", "text", "payload", "thread")


def faults_of_order(needs: Mapping[str, Iterable[str]]) -> Iterator[str]:
    for name, needed in needs.items():
        for unknown in (each for each in needed if each not in needs):
            yield f"{name} needs {unknown!r}, which is not there; {suggest(unknown, needs)}"
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        yield f"there is a cycle: {' needs '.join(reversed(error.args[1]))}"


class Workflow(Strict):
    """A graph as someone wrote it. A step also needs each step whose output it refers to."""

    steps: dict[Name, Step] = Field(min_length=1, max_length=MAX_STEPS)
    output: JsonValue = None

    @classmethod
    def read(cls, file: Path) -> Self:
        return validate(cls, read_toml(file), FILE)

    @property
    def ordered(self) -> dict[str, Step]:
        return {
            name: step.model_copy(update={"needs": _needs_of(step)})
            for name, step in self.steps.items()
        }

    @property
    def required_of_an_event(self) -> list[str]:
        """What its steps read, but for those that may be skipped."""
        steps, sure = self.ordered, set[str]()
        for name in TopologicalSorter(
            {name: each.needs for name, each in steps.items()}
        ).static_order():
            if not steps[name].when and sure.issuperset(steps[name].needs):
                sure.add(name)
        return [
            each
            for name in sorted(sure)
            for each in steps[name].inputs
            if each.startswith("event.")
        ]

    def named(self, field: str) -> list[str]:
        """The agents, or the workers, that its steps name."""
        steps = (step for step in self.steps.values() if isinstance(step, AgentStep))
        return list(dict.fromkeys(filter(None, (getattr(step, field) for step in steps))))

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        faults = [*faults_of_order({name: step.needs for name, step in self.ordered.items()})]
        for name, step in self.steps.items():
            per_item = {*references.found_in([step.when, step.each])} if step.each else None
            for reference in step.inputs:
                has_item = per_item is not None and reference not in per_item
                faults += self._missing(name, reference, has_item)
            for reference in references.found_in(step.commands):
                faults.append(f"{name} has {{{{{reference}}}}} in a command; pass it in `env`")
        for reference in references.found_in(self.output):
            faults += self._missing("output", reference, has_item=False)
        if faults:
            raise ValueError("; ".join(dict.fromkeys(faults)))
        return self

    def _missing(self, where: str, reference: str, has_item: bool) -> list[str]:
        known: dict[str, Any] = {"event": EVENT_FIELDS, "steps": self.steps}
        root, field, *_ = *reference.split("."), None
        if root == "item":
            advice = None if has_item else "only a step with `each` has an item"
        elif root not in known:
            advice = suggest(str(root), known)
        else:
            advice = None if field in known[root] else suggest(field or "", known[root])
        return [f"{where} lacks the input {reference}; {advice}"] if advice else []


def _needs_of(step: Step) -> tuple[str, ...]:
    paths = (reference.split(".") for reference in step.inputs)
    referred = [path[1] for path in paths if path[0] == "steps" and len(path) > 1]
    return tuple(dict.fromkeys([*step.needs, *referred]))
