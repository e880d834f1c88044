"""A request to Anthropic's Messages API, and its chat form."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from grafthost.door.chat import ModelRequest
from grafthost.door.dialects import chat_form
from grafthost.door.dialects.chat_form import Transcript, only, present, refused, string_as
from grafthost.door.models import Json

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_EFFORTS = {"max": "high", "xhigh": "high"}  # not every provider has more


class Text(BaseModel):
    type: Literal["text"]
    text: str
    cache_control: dict[str, str] | None = None

    def for_chat(self) -> Json:
        return chat_form.text(self.text) | present(cache_control=self.cache_control)


class Source(BaseModel):
    url: Annotated[None, refused(chat_form.INLINE_ONLY)] = None
    file_id: Annotated[None, refused(chat_form.INLINE_ONLY)] = None
    type: Literal["base64", "text"]
    media_type: str
    data: str


class Media(BaseModel):
    type: Literal["image", "document"]
    source: Source
    title: str | None = None

    def for_chat(self) -> Json:
        if self.source.type == "text":
            return chat_form.text(self.source.data)
        return chat_form.media(self.source.media_type, self.source.data, self.title)


class ToolUse(BaseModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class ToolResult(BaseModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[
        list[Annotated[Text | Media, Field(discriminator="type")]], string_as("text")
    ] = []
    is_error: bool | None = None

    def parts(self) -> list[Json]:
        warning = [chat_form.text("The tool failed.")] if self.is_error else []
        return warning + [block.for_chat() for block in self.content]


class ThinkingBlock(BaseModel):
    """The host has kept what a provider needs of it."""

    type: Literal["thinking", "redacted_thinking"]


Block = Annotated[Text | Media | ToolUse | ToolResult | ThinkingBlock, Field(discriminator="type")]


class Message(BaseModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[Block], string_as("text")]

    def add_to(self, transcript: Transcript) -> None:
        for block in self.content:
            if isinstance(block, ToolResult):
                transcript.result(block.tool_use_id, block.parts())
            elif isinstance(block, ToolUse):
                transcript.call(block.id, block.name, json.dumps(block.input, ensure_ascii=False))
        said = [block.for_chat() for block in self.content if isinstance(block, Text | Media)]
        transcript.say(self.role, said)


class Tool(BaseModel):
    type: Annotated[str | None, only("custom", chat_form.FUNCTIONS_ONLY)] = None
    name: str
    description: str | None = None
    input_schema: Json | None = None


class ToolChoice(BaseModel):
    type: Literal["auto", "any", "none", "tool"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None

    def for_chat(self) -> Json:
        return present(
            tool_choice=_CHOICES.get(self.type) or chat_form.must_call(self.name),
            parallel_tool_calls=False if self.disable_parallel_tool_use else None,
        )


class Format(BaseModel):
    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class OutputConfig(BaseModel):
    format: Format | None = None
    effort: str | None = None


class Thinking(BaseModel):
    type: str
    budget_tokens: int | None = None


class MessagesRequest(ModelRequest):
    undeclared = frozenset({
        "cache_control", "context_management", "metadata", "service_tier", "speed", "top_k",
    })  # fmt: skip

    model: str | None = None
    messages: list[Message]
    system: Annotated[list[Text] | None, string_as("text")] = None
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None
    thinking: Thinking | None = None
    max_tokens: int | None = None
    stop_sequences: list[str] | None = None
    temperature: float | None = None
    top_p: float | None = None
    stream: bool | None = None
    mcp_servers: Annotated[None, refused(chat_form.FUNCTIONS_ONLY)] = None

    @property
    def thinks(self) -> bool:
        return self.thinking is not None and self.thinking.type != "disabled"

    def for_chat(self) -> Json:
        transcript = Transcript()
        transcript.say("system", [block.for_chat() for block in self.system or () if block.text])
        for message in self.messages:
            message.add_to(transcript)
        format = (self.output_config and self.output_config.format) or self.output_format
        return self._tools() | present(
            model=self.model,
            messages=transcript.messages(),
            response_format=format and chat_form.json_format(format.json_schema),
            reasoning_effort=self._effort(),
            max_tokens=self.max_tokens,
            stop=self.stop_sequences or None,
            temperature=self.temperature,
            top_p=self.top_p,
            stream=self.stream or None,
        )

    def _tools(self) -> Json:
        tools = [
            chat_form.function(tool.name, tool.description, tool.input_schema)
            for tool in self.tools or ()
        ]
        choice = self.tool_choice.for_chat() if self.tool_choice else {}
        return {"tools": tools, **choice} if tools else {}

    def _effort(self) -> str | None:
        if not self.thinking or not self.thinks:
            return None
        if self.thinking.budget_tokens:
            return chat_form.effort_for(self.thinking.budget_tokens)
        effort = (self.output_config and self.output_config.effort) or "medium"
        return _EFFORTS.get(effort, effort)
