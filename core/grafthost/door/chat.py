"""What may pass in a chat or embedding request. A model call is an exit too."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, JsonValue, field_validator

from grafthost.common.formats import validate
from grafthost.errors import Refused

# Anything else may steer the Router itself, or reach tools and storage at the provider.
PASSED = frozenset({
    "frequency_penalty", "logit_bias", "logprobs", "max_completion_tokens", "max_tokens", "n",
    "parallel_tool_calls", "presence_penalty", "reasoning_effort", "response_format", "seed",
    "stop", "temperature", "tool_choice", "top_logprobs", "top_p", "user", "verbosity",
})  # fmt: skip
# Clients send these unasked, and they change no answer.
DROPPED = frozenset({
    "metadata", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
    "safety_identifier", "service_tier", "store",
})  # fmt: skip
# LiteLLM takes a text to embed that starts like this for a file stored at the provider.
_FILE_PREFIXES = ("files/", "gs://", "s3://", "https://generativelanguage.googleapis.com/")


class ModelRequest(BaseModel, extra="allow"):
    """A field is declared, or named in `undeclared`, or refused."""

    undeclared: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def admit(cls, body: object) -> Self:
        request = validate(cls, body, "the door refuses this model call")
        given = {name for name, value in (request.model_extra or {}).items() if value is not None}
        if unknown := sorted(given - cls.undeclared):
            raise Refused(f"the door does not pass {', '.join(unknown)} on to a model")
        return request


class InlineImage(BaseModel):
    url: str
    detail: str | None = None

    @field_validator("url")
    @classmethod
    def _is_inline(cls, url: str) -> str:
        if not url.startswith("data:"):
            raise ValueError("media must be inline, as a data: URL")
        return url


class InlineFile(BaseModel):
    file_data: str = Field(pattern="^data:")
    filename: str | None = None


class InlineAudio(BaseModel):
    data: str = Field(pattern="^[A-Za-z0-9+/=]*$")
    format: str


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url", "file", "input_audio"]
    text: str | None = None
    refusal: str | None = None
    image_url: InlineImage | None = None
    file: InlineFile | None = None
    input_audio: InlineAudio | None = None
    cache_control: dict[str, str] | None = None


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[Part] | str | None = Field(None, union_mode="left_to_right")
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    thinking_blocks: list[dict[str, Any]] | None = None


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: JsonValue = None
    strict: bool | None = None


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(ModelRequest):
    undeclared = PASSED | DROPPED

    model: str | None = None
    messages: list[Message] = Field(min_length=1)
    tools: list[Tool] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    def for_router(self) -> dict[str, Any]:
        return self.model_dump(include={"messages", "tools", "stream", *PASSED}, exclude_none=True)


class EmbeddingRequest(ModelRequest):
    model: str
    input: str | list[str] | list[int] | list[list[int]] = Field(min_length=1)
    dimensions: int | None = None
    encoding_format: Literal["float", "base64"] | None = None
    user: str | None = None

    def for_router(self) -> dict[str, Any]:
        given = [self.input] if isinstance(self.input, str) else self.input
        texts = [
            f" {each}" if isinstance(each, str) and each.startswith(_FILE_PREFIXES) else each
            for each in given
        ]
        return {
            "input": texts,
            **self.model_dump(include={"dimensions", "user"}, exclude_none=True),
        }
