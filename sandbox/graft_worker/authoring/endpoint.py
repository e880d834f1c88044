"""The scripted model as OpenAI's chat API, for agents that bring a client of their own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest

from graft_worker.authoring.record import Json
from graft_worker.authoring.script import Script


class Endpoint(ThreadingHTTPServer):
    script: Script | None = None

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            if self.server.script is None or not self.path.endswith("/chat/completions"):
                pytest.fail("the scripted model answers only chat completions, during a run")
            completion = self.server.script.knock("chat", request)
        except pytest.fail.Exception as error:
            return self._send(
                400, "application/json", json.dumps({"error": {"message": error.msg}})
            )
        if request.get("stream"):
            events = f"data: {json.dumps(_as_chunk(completion))}\n\ndata: [DONE]\n\n"
            return self._send(200, "text/event-stream", events)
        return self._send(200, "application/json", json.dumps(completion))

    def _send(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass


def _as_chunk(completion: Json) -> Json:
    (choice,) = completion["choices"]
    choice["delta"] = choice.pop("message")
    for index, call in enumerate(choice["delta"].get("tool_calls", [])):
        call["index"] = index
    return completion | {"object": "chat.completion.chunk"}
