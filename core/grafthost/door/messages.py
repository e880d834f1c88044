"""HTTP requests and responses, as the journal keeps them and a reviewer reads them."""

import base64
import hashlib
import re
from typing import ClassVar, Self
from urllib.parse import unquote, unquote_to_bytes

import httpx2
from pydantic import BaseModel, Field, JsonValue

from grafthost.errors import GraftError
from grafthost.grants.origins import Origin
from grafthost.grants.standing import Scope

READS = ("GET", "HEAD", "OPTIONS")
# These describe one connection or one encoding of the body, and the door makes its own.
_NOT_PASSED = re.compile(
    "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|host"
    "|content-length|accept-encoding"
)
# With one of these, some servers treat a read as a write.
_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
Headers = list[tuple[str, str]]


class Message(BaseModel):
    headers: Headers = []
    body: str = ""
    is_base64: bool = False  # only where the body is not text

    @classmethod
    def carrying(cls, content: bytes, headers: Headers, **fields: object) -> Self:
        kept = [
            (name.lower(), value)
            for name, value in headers
            if not _NOT_PASSED.fullmatch(name.lower())
        ]
        try:
            body = {"body": content.decode(), "is_base64": False}
        except UnicodeDecodeError:
            body = {"body": base64.b64encode(content).decode(), "is_base64": True}
        return cls.model_validate({"headers": kept, **body, **fields})

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.body) if self.is_base64 else self.body.encode()


class HttpRequest(Message):
    kind: ClassVar[str] = "http"
    is_composed: ClassVar[bool] = True  # by the run, so that even a read can carry data out

    method: str = Field(pattern="^[A-Z]{1,20}$")
    url: str = Field(max_length=65_536)

    @property
    def origin(self) -> Origin:
        return _origin(self.url)

    @property
    def summary(self) -> str:
        return f"{self.method} {self.url[:300]}"

    @property
    def writes(self) -> bool:
        return self.method not in READS or bool(self.body) or self._is_disguised

    @property
    def scope(self) -> Scope | None:
        """None where the method may not be the one that the server acts on."""
        in_the_body = re.search(rb"\b_method\b", unquote_to_bytes(self.content))
        return None if self._is_disguised or in_the_body else _scope(self.method, self.url)

    @property
    def _is_disguised(self) -> bool:
        has_override = any(name in _OVERRIDES for name, _ in self.headers)
        return has_override or bool(re.search("[?&;]_method=", unquote(self.url)))

    @property
    def identity(self) -> list[str]:
        """What is the same in a replay. Headers and a form's boundary often are not."""
        boundary = re.search(r'boundary="?([^";]+)', dict(self.headers).get("content-type", ""))
        content = self.content.replace(boundary[1].encode(), b"") if boundary else self.content
        return [self.method, self.url, hashlib.sha256(content).hexdigest()]


class HttpResponse(Message):
    status: int


class McpRequest(BaseModel):
    """A call of one tool, or with none, a request for the list."""

    kind: ClassVar[str] = "mcp"

    url: str
    headers: Headers
    tool: str | None = None
    arguments: dict[str, JsonValue] = {}

    @property
    def origin(self) -> Origin:
        return _origin(self.url)

    @property
    def summary(self) -> str:
        return f"Call {self.tool} on the MCP server at {self.origin}"

    @property
    def scope(self) -> Scope | None:
        return _scope(f"tool:{self.tool}", self.url)

    @property
    def is_composed(self) -> bool:
        return self.tool is not None


Outgoing = HttpRequest | McpRequest


def _scope(action: str, url: str) -> Scope | None:
    try:  # the path as it will be sent, with no `..` left in it
        return Scope(action, _origin(url), httpx2.URL(url).raw_path.decode())
    except (httpx2.InvalidURL, UnicodeError):
        return None


def _origin(url: str) -> Origin:
    try:
        return Origin.of(url)
    except ValueError as error:
        raise GraftError(str(error)) from None
