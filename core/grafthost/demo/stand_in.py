"""A stand-in for a model, for a demo on a host that has none. It only matches words."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from grafthost.settings.models import Deployment


@contextmanager
def stand_in_model() -> Iterator[Deployment]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield Deployment(
                model_name="balanced",
                litellm_params={"model": "openai/stand-in", "api_base": address, "api_key": "none"},
            )
        finally:
            server.shutdown()


def _reply(request: dict[str, Any]) -> dict[str, Any]:
    """Ask the first tool for the labels, then choose the one nearest to the issue in words."""
    first, last = request["messages"][0], request["messages"][-1]
    if last["role"] != "tool":
        function = {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}
        return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    labels = json.loads(last["content"])
    return {
        "content": max(
            labels, key=lambda name: len(_words(labels[name]) & _words(first["content"]))
        )
    }


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower()))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", **_reply(request)},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "stand-in", "choices": [choice]}).encode())

    def log_message(self, *_: Any) -> None:
        pass
