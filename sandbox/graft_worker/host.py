"""The two objects that an agent is given."""

import http.client
import json
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graft_worker import loop
from graft_worker.failures import DoorError


@dataclass(frozen=True)
class Event:
    id: str
    source: str
    type: str
    text: str
    payload: Any
    thread: str | None

    def as_prompt(self) -> str:
        """The event's text, or its payload where it has no text."""
        return self.text or json.dumps(self.payload, ensure_ascii=False)


class Host:
    """All that a run may ask of the world outside its sandbox."""

    DoorError = DoorError

    def __init__(self, key: str, data_dir: Path, tools: Sequence[Callable[..., Any]] = ()) -> None:
        self.data_dir = data_dir
        self.tools = list(tools)
        self._key = key
        self._connections: dict[tuple[int, int], http.client.HTTPConnection] = {}

    def ask(self, prompt: str, *, tools: Sequence[Callable[..., Any]] = (), **options: Any) -> str:
        """The model's answer to one prompt, after any calls that it makes to the given tools."""
        return loop.converse(self.chat, [{"role": "user", "content": prompt}], tools, **options)

    def chat(self, messages: list[dict[str, Any]], **options: Any) -> dict[str, Any]:
        """A chat completion in OpenAI's shape. With `stream=True` its text is emitted meanwhile."""
        completion: dict[str, Any] = self._call("chat", {"messages": messages, **options})
        return completion

    def emit(self, text: str) -> None:
        """Stream text to whoever is watching the run."""
        self._call("emit", {"text": text})

    def _call(self, name: str, request: dict[str, Any]) -> Any:
        connection = self._connection()
        headers = {"Authorization": f"Bearer {self._key}"}
        connection.request("POST", f"/graft/{name}", json.dumps(request).encode(), headers)
        response = connection.getresponse()
        answer = json.loads(response.read())
        if response.status != http.HTTPStatus.OK:
            raise DoorError(answer["error"]["message"], answer["error"]["type"])
        return answer

    def _connection(self) -> http.client.HTTPConnection:
        """One for each thread and process, so that calls can overlap."""
        caller = (os.getpid(), threading.get_ident())
        if caller not in self._connections:
            address = os.environ["GRAFT_DOOR"].removeprefix("http://")
            self._connections[caller] = http.client.HTTPConnection(address)
        return self._connections[caller]
