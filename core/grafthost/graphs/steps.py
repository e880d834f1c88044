"""The six kinds of step."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from grafthost.common.formats import Strict
from grafthost.graphs import references

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$")]
Text = Annotated[str, Field(min_length=1)]
Shell = Annotated[str, Field(min_length=1, max_length=10_000)]


def _one_reference(text: str) -> str:
    if not references.is_whole(text):
        raise ValueError('must be one reference, such as "{{steps.sort.is_bug}}"')
    return text


Reference = Annotated[str, AfterValidator(_one_reference)]


class BaseStep(Strict):
    # The fields that may hold references. A shell command never may, or text would become code.
    TEXTS: ClassVar[tuple[str, ...]] = ()
    VALUES: ClassVar[tuple[str, ...]] = ()

    title: str = Field("", max_length=200)
    needs: tuple[Name, ...] = ()
    when: Reference | None = None
    each: Reference | None = None

    @property
    def inputs(self) -> list[str]:
        written = [getattr(self, name) for name in ("when", "each", *self.TEXTS, *self.VALUES)]
        return list(dict.fromkeys(references.found_in(written)))

    @property
    def commands(self) -> list[str]:
        return [text for name in ("run", "check") if (text := getattr(self, name, None))]

    def filled(self, inputs: Mapping[str, Any]) -> Self:
        def text(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: text(each) for name, each in value.items()}
            return value and references.fill_text(value, inputs)

        changes = {name: text(getattr(self, name)) for name in self.TEXTS}
        changes |= {name: references.fill(getattr(self, name), inputs) for name in self.VALUES}
        return self.model_copy(update=changes)


class ModelStep(BaseStep):
    TEXTS = ("prompt",)

    kind: Literal["model"] = "model"
    prompt: Text
    model: str | None = None
    json_schema: dict[str, JsonValue] | None = None
    expands: bool = False  # its answer is more steps, which are then taken

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if self.expands and self.json_schema:
            raise ValueError("a step that expands answers with steps, so it takes no json_schema")
        return self


class AgentStep(BaseStep):
    """A call of a registered agent or, with a `check`, a task on the repo's files."""

    TEXTS, VALUES = ("text",), ("payload",)

    kind: Literal["agent"] = "agent"
    text: str = ""
    payload: JsonValue = None
    agent: str | None = None
    check: Shell | None = None
    worker: str | None = None  # a command-line coding agent, by its name in the settings
    model: str | None = None
    changes_tests: bool = False

    @model_validator(mode="after")
    def _is_a_call_or_a_task(self) -> Self:
        if self.agent and self.worker:
            raise ValueError("takes an agent or a worker, and not both")
        if not (self.check or self.agent):
            raise ValueError("needs an agent to call, or a check that shows its task to be done")
        return self


class ApprovalStep(BaseStep):
    TEXTS, VALUES = ("summary",), ("details",)

    kind: Literal["approval"] = "approval"
    summary: Text
    details: JsonValue = None


class CommandStep(BaseStep):
    TEXTS = ("env",)

    kind: Literal["command"] = "command"
    run: Shell
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = {}
    gives: Literal["text", "lines", "json"] = "text"


class EvaluatorStep(BaseStep):
    TEXTS = ("text", "rubric")

    kind: Literal["evaluator"] = "evaluator"
    check: Shell | None = None
    rubric: Text | None = None
    text: str | None = None  # what a model holds against the rubric
    model: str | None = None

    @model_validator(mode="after")
    def _has_something_to_judge(self) -> Self:
        if (self.rubric is None) != (self.text is None) or not (self.check or self.rubric):
            raise ValueError("needs a check, or a rubric and the text to hold against it")
        return self


class GitStep(BaseStep):
    TEXTS = ("propose",)

    kind: Literal["git"] = "git"
    check: Shell | None = None
    propose: Text | None = None  # the title of a proposal for the inbox


Step = Annotated[
    ModelStep | AgentStep | ApprovalStep | CommandStep | EvaluatorStep | GitStep,
    Field(discriminator="kind"),
]
