"""A request to OpenAI's Responses API, and its chat form."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from grafthost.common.formats import validate
from grafthost.door.chat import DROPPED, ModelRequest
from grafthost.door.dialects import chat_form
from grafthost.door.dialects.chat_form import Transcript, only, present, refused, string_as
from grafthost.door.models import Json
from grafthost.door.recollections import Recollection
from grafthost.errors import Refused

NotInline = Annotated[None, refused(chat_form.INLINE_ONLY)]
Stored = Annotated[None, refused("the door passes no id of a thing stored at the provider")]


class Text(BaseModel):
    type: Literal["input_text", "output_text", "text", "refusal"]
    text: str = ""
    refusal: str = ""

    def for_chat(self) -> Json:
        return chat_form.text(self.text or self.refusal)


class Image(BaseModel):
    type: Literal["input_image"]
    file_id: NotInline = None
    image_url: str
    detail: str | None = None

    def for_chat(self) -> Json:
        return {"type": "image_url", "image_url": present(url=self.image_url, detail=self.detail)}


class File(BaseModel):
    type: Literal["input_file"]
    file_id: NotInline = None
    file_url: NotInline = None
    file_data: str
    filename: str | None = None

    def for_chat(self) -> Json:
        return {"type": "file", "file": present(file_data=self.file_data, filename=self.filename)}


Parts = Annotated[
    list[Annotated[Text | Image | File, Field(discriminator="type")]], string_as("input_text")
]


class Message(BaseModel):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: Parts

    def add_to(self, transcript: Transcript, recollection: Recollection) -> None:
        role = "system" if self.role == "developer" else self.role
        transcript.say(role, [part.for_chat() for part in self.content])


class FunctionCall(BaseModel):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str

    def add_to(self, transcript: Transcript, recollection: Recollection) -> None:
        transcript.call(self.call_id, self.name, self.arguments)


class FunctionOutput(BaseModel):
    type: Literal["function_call_output"]
    call_id: str
    output: Parts

    def add_to(self, transcript: Transcript, recollection: Recollection) -> None:
        transcript.result(self.call_id, [part.for_chat() for part in self.output])


class ReasoningItem(BaseModel):
    type: Literal["reasoning"]

    def add_to(self, transcript: Transcript, recollection: Recollection) -> None:
        """The host has kept what a provider needs of it."""


class Reference(BaseModel):
    type: Literal["item_reference"]
    id: str

    def add_to(self, transcript: Transcript, recollection: Recollection) -> None:
        if self.id not in recollection.items:
            raise _not_of_this_run(self.id)
        _add([recollection.items[self.id]], transcript, recollection)


def _with_type(item: Any) -> Any:
    if not isinstance(item, dict) or item.get("type"):
        return item
    return item | {"type": "message" if "role" in item else "item_reference"}


Item = Annotated[
    Message | FunctionCall | FunctionOutput | ReasoningItem | Reference,
    Field(discriminator="type"),
    BeforeValidator(_with_type),
]


class Items(BaseModel):
    input: list[Item]


class Tool(BaseModel):
    type: Annotated[str, only("function", chat_form.FUNCTIONS_ONLY)]
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def for_chat(self) -> Json:
        return chat_form.function(self.name, self.description, self.parameters, strict=self.strict)


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    name: str = "response"
    description: str | None = None
    json_schema: Json = Field({}, alias="schema")
    strict: bool | None = None

    def for_chat(self) -> Json | None:
        if self.type != "json_schema":
            return None if self.type == "text" else {"type": self.type}
        return chat_form.json_format(
            self.json_schema, self.name, description=self.description, strict=self.strict
        )


class TextOptions(BaseModel):
    format: Format | None = None
    verbosity: str | None = None


class Reasoning(BaseModel):
    effort: str | None = None
    summary: str | None = None


class ResponsesRequest(ModelRequest):
    undeclared = DROPPED | {
        "context_management", "include", "max_tool_calls", "stream_options", "top_logprobs",
        "truncation",
    }  # fmt: skip

    model: str | None = None
    input: Annotated[list[Json], string_as("message", "content")] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | Tool | None = None
    parallel_tool_calls: bool | None = None
    text: TextOptions | None = None
    reasoning: Reasoning | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    user: str | None = None
    store: bool | None = None
    stream: bool | None = None
    conversation: Stored = None
    prompt: Stored = None
    background: Annotated[None, refused("the door answers while the caller waits")] = None

    def earlier(self, recollection: Recollection) -> list[Json]:
        """The items that come before this request's own."""
        if not self.previous_response_id:
            return []
        if self.previous_response_id not in recollection.conversations:
            raise _not_of_this_run(self.previous_response_id)
        return recollection.conversations[self.previous_response_id]

    def for_chat(self, recollection: Recollection) -> Json:
        transcript = Transcript()
        transcript.say("system", [chat_form.text(self.instructions)] if self.instructions else [])
        _add(self.earlier(recollection), transcript, recollection)
        _add(self.input, transcript, recollection)
        text = self.text or TextOptions()
        return self._tools() | present(
            model=self.model,
            messages=transcript.messages(),
            response_format=text.format and text.format.for_chat(),
            verbosity=text.verbosity,
            reasoning_effort=self.reasoning and self.reasoning.effort,
            max_tokens=self.max_output_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            user=self.user,
            stream=self.stream or None,
        )

    def _tools(self) -> Json:
        if not self.tools:
            return {}
        choice = self.tool_choice
        return present(
            tools=[tool.for_chat() for tool in self.tools],
            tool_choice=chat_form.must_call(choice.name) if isinstance(choice, Tool) else choice,
            parallel_tool_calls=self.parallel_tool_calls,
        )


def _add(items: list[Json], transcript: Transcript, recollection: Recollection) -> None:
    for item in validate(Items, {"input": items}, "the door refuses this model call").input:
        item.add_to(transcript, recollection)


def _not_of_this_run(id: str) -> Refused:
    return Refused(
        f"{id!r} is not the id of anything that this run has stored. The door keeps a response "
        "only until its run ends: send the earlier messages as input, with store=false"
    )
