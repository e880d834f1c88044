"""The prompts that Graft itself sends, composed from the files beside this one.

The order is fixed: policy, core, model family, role, task. Each call records which it was given.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from grafthost.common.folders import digest
from grafthost.common.formats import Model, explain
from grafthost.door import model_calls
from grafthost.door.models import Json
from grafthost.door.spending import route
from grafthost.door.tries import BadAnswer
from grafthost.door.visit import Visit
from grafthost.settings.models import DEFAULT

_HERE = Path(__file__).parent
_FAMILIES = ("claude", "gemini", "gpt")


class Prompt(NamedTuple):
    system: str
    task: str


class Judgement(BaseModel):
    """What the role `judge` answers. Its reason comes first, so that it thinks before it rules."""

    reason: str
    passed: bool


def sections(parts: Mapping[str, str]) -> str:
    """A task's text, from those of its parts that are not empty."""
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in parts.items() if text)


def compose(visit: Visit, role: str, task: str, model: str | None) -> Prompt:
    """The visit's next calls go to this model, and record this prompt's manifest."""
    visit.model = model
    files = {
        "policy": "policy.md",
        "core": "core.md",
        "family": f"families/{_family(visit)}.md",
        "role": f"roles/{role}.md",
    }
    texts = {layer: (_HERE / file).read_text("utf-8") for layer, file in files.items()}
    visit.prompt = [
        {"layer": layer, "file": files.get(layer), "digest": digest(text)}
        for layer, text in (texts | {"task": task}).items()
    ]
    return Prompt("\n".join(texts.values()), task)


async def ask(visit: Visit, role: str, task: str, shape: type[Model], model: str | None) -> Model:
    prompt = compose(visit, role, task, model)
    messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": task}]
    answer = await say(visit, messages, shape.model_json_schema(), role)
    try:
        return shape.model_validate_json(answer)
    except ValidationError as error:  # it refused, or was cut short
        raise BadAnswer(f"the {role} gave no usable answer: {explain(error.errors())}") from None


async def say(visit: Visit, messages: list[Json], schema: Json | None, name: str = "answer") -> str:
    """The text of the model's answer, which the door holds to the JSON schema, if there is one."""
    request: Json = {"model": visit.model or DEFAULT, "messages": messages}
    if schema:
        wanted = {"name": name, "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": wanted}
    completion = await model_calls.chat(visit, request).completion()
    return str(completion["choices"][0]["message"].get("content") or "")


def _family(visit: Visit) -> str:
    name, deployments = route(visit, None)["model"], visit.models.settings.model_list
    served_by = next(each for each in deployments if each.model_name == name)
    model = served_by.litellm_params["model"].lower()
    return next((family for family in _FAMILIES if family in model), "other")
