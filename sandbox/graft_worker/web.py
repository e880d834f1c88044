"""`host.http`: a small client for the door's way out."""

import base64
import json as json_module
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urljoin

from graft_worker.failures import DoorError

MAX_REDIRECTS = 10


@dataclass(frozen=True)
class Response:
    status_code: int
    headers: dict[str, str]  # by lower-case name
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json_module.loads(self.content)

    def raise_for_status(self) -> "Response":
        if self.status_code >= 400:
            raise DoorError(f"the server answered {self.status_code}: {self.text[:500]}", "http")
        return self


def send(
    knock: Callable[[dict[str, Any]], Any],
    method: str,
    url: str,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
    data: Mapping[str, Any] | None = None,
    content: str | bytes = b"",
) -> Response:
    sent = {name.lower(): value for name, value in (headers or {}).items()}
    if params:
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    if json is not None:
        content = json_module.dumps(json, ensure_ascii=False)
        sent.setdefault("content-type", "application/json")
    elif data is not None:
        content = urlencode(data, doseq=True)
        sent.setdefault("content-type", "application/x-www-form-urlencoded")
    body = base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
    request = {
        "method": method.upper(),
        "headers": list(sent.items()),
        "body": body,
        "is_base64": True,
    }
    for _ in range(MAX_REDIRECTS):
        answer = knock(request | {"url": url})
        decode: Callable[[str], bytes] = base64.b64decode if answer.get("is_base64") else str.encode
        response = Response(answer["status"], dict(answer["headers"]), decode(answer["body"]))
        is_redirect = response.status_code // 100 == 3 and "location" in response.headers
        if not is_redirect or request["method"] not in ("GET", "HEAD"):
            break
        url = urljoin(url, response.headers["location"])
    return response
