"""Requests to Gemini's API, and their form in OpenAI's."""

import itertools
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from grafthost.door.chat import ModelRequest
from grafthost.door.dialects import chat_form, gemini_schemas
from grafthost.door.dialects.chat_form import Transcript, present, refused
from grafthost.door.models import Json

_STANDARD_BASE64 = str.maketrans("-_", "+/")


class Fields(BaseModel):
    """Google's APIs take both spellings of a name, and its clients mix them."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Blob(Fields):
    mime_type: str
    data: str


class Call(Fields):
    id: str | None = None
    name: str
    args: Json | None = None


class Result(Fields):
    id: str | None = None
    name: str
    response: Any = None
    parts: list["Part"] | None = None

    def for_chat(self) -> list[Json]:
        media = [piece for part in self.parts or () for piece in part.said()]
        return [chat_form.text(json.dumps(self.response, ensure_ascii=False)), *media]


class Part(Fields):
    text: str | None = None
    thought: bool | None = None
    inline_data: Blob | None = None
    function_call: Call | None = None
    function_response: Result | None = None
    file_data: Annotated[None, refused(chat_form.INLINE_ONLY)] = None

    def said(self) -> list[Json]:
        if blob := self.inline_data:
            return [chat_form.media(blob.mime_type, blob.data.translate(_STANDARD_BASE64))]
        return [chat_form.text(self.text)] if self.text and not self.thought else []


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, dict) else given


class Content(Fields):
    role: str | None = None
    parts: Annotated[list[Part], BeforeValidator(_as_list)] = []

    def said(self) -> list[Json]:
        return [piece for part in self.parts for piece in part.said()]


class Declaration(Fields):
    name: str
    description: str | None = None
    parameters: Json | None = None
    parameters_json_schema: Json | None = None

    def for_chat(self) -> Json:
        schema = self.parameters_json_schema or gemini_schemas.json_schema(self.parameters)
        return chat_form.function(self.name, self.description, schema)


class Tool(Fields, extra="allow"):
    function_declarations: list[Declaration] = []

    @model_validator(mode="after")
    def _has_only_functions(self) -> "Tool":
        for name, value in (self.model_extra or {}).items():
            if value is not None:
                raise ValueError(f"{chat_form.FUNCTIONS_ONLY}, such as {name!r}")
        return self


class Calling(Fields):
    mode: str = "AUTO"
    allowed_function_names: list[str] | None = None


class ToolConfig(Fields):
    function_calling_config: Calling = Calling()


class Thinking(Fields):
    include_thoughts: bool | None = None
    thinking_budget: int | None = None
    thinking_level: str | None = None

    def effort(self) -> str | None:
        if (level := (self.thinking_level or "").lower()) in ("minimal", "low", "medium", "high"):
            return level
        budget = self.thinking_budget or 0  # -1 leaves it to the model
        return chat_form.effort_for(budget) if budget > 0 else None


class Generation(Fields, extra="forbid"):
    candidate_count: Literal[1] | None = None
    response_modalities: list[Literal["TEXT", "Text", "text"]] | None = None
    response_mime_type: Literal["text/plain", "application/json", "text/x.enum"] | None = None
    response_schema: Json | None = None
    response_json_schema: Json | None = None
    thinking_config: Thinking = Thinking()
    max_output_tokens: int | None = None
    stop_sequences: list[str] | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    # The chat form has no place for these.
    top_k: Any = None
    media_resolution: Any = None
    logprobs: Any = None
    response_logprobs: Any = None

    @property
    def wanted(self) -> Json | None:
        """The answer's schema."""
        return self.response_json_schema or gemini_schemas.json_schema(self.response_schema)

    def for_chat(self) -> Json:
        same = {"temperature", "top_p", "seed", "presence_penalty", "frequency_penalty"}
        return self.model_dump(include=same, exclude_none=True) | present(
            response_format=self._format(),
            reasoning_effort=self.thinking_config.effort(),
            max_tokens=self.max_output_tokens,
            stop=self.stop_sequences or None,
        )

    def _format(self) -> Json | None:
        if schema := self.wanted:
            wraps = gemini_schemas.needs_wrapping(schema)
            return chat_form.json_format(gemini_schemas.wrap(schema) if wraps else schema)
        return {"type": "json_object"} if self.response_mime_type == "application/json" else None


class GeminiRequest(ModelRequest, Fields):
    version: Literal["v1", "v1beta", "v1alpha"]
    model: str


class GenerateRequest(GeminiRequest):
    undeclared = frozenset({
        "labels", "safetySettings", "safety_settings", "serviceTier", "service_tier", "store",
    })  # fmt: skip

    contents: Annotated[list[Content], BeforeValidator(_as_list)]
    system_instruction: Content | None = None
    tools: Annotated[list[Tool] | None, BeforeValidator(_as_list)] = None
    tool_config: ToolConfig | None = None
    generation_config: Generation = Generation()

    def for_chat(self) -> Json:
        options = self.generation_config.for_chat() | self._tools()
        instructions = self.system_instruction.said() if self.system_instruction else []
        if options.get("response_format") == {"type": "json_object"}:
            instructions.append(chat_form.text("Answer in JSON."))  # OpenAI insists on the word
        transcript = Transcript()
        transcript.say("system", instructions)
        _add(self.contents, transcript)
        return {"model": self.model, "messages": transcript.messages(), **options}

    def _tools(self) -> Json:
        calling = (self.tool_config or ToolConfig()).function_calling_config
        tools = [
            each.for_chat()
            for tool in self.tools or ()
            for each in tool.function_declarations
            if each.name in (calling.allowed_function_names or [each.name])
        ]
        choice = {"ANY": "required", "NONE": "none"}.get(calling.mode.upper())
        return present(tools=tools, tool_choice=choice) if tools else {}


class Words(Fields):
    text: str


class Passage(Fields):
    parts: list[Words]


class Embed(Fields):
    content: Passage
    output_dimensionality: int | None = None


class BatchEmbedRequest(GeminiRequest):
    requests: list[Embed] = Field(min_length=1)

    def for_openai(self) -> Json:
        texts = ["\n".join(part.text for part in each.content.parts) for each in self.requests]
        dimensions = self.requests[0].output_dimensionality
        return present(model=self.model, input=texts, dimensions=dimensions)


def _add(contents: list[Content], transcript: Transcript) -> None:
    """Gemini needs no ids, and pairs a result with the earliest open call of its name."""
    numbers = itertools.count()
    unanswered: dict[str, list[str]] = {}
    for content in contents:
        for part in content.parts:
            if call := part.function_call:
                id = call.id or f"call_{next(numbers)}"
                unanswered.setdefault(call.name, []).append(id)
                transcript.call(id, call.name, json.dumps(call.args or {}, ensure_ascii=False))
            elif result := part.function_response:
                ids = unanswered.get(result.name) or [result.id or f"call_{next(numbers)}"]
                id = ids.pop(ids.index(result.id) if result.id in ids else 0)
                transcript.result(id, result.for_chat())
        transcript.say("assistant" if content.role == "model" else "user", content.said())
