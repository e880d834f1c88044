"""The stand-in model. It is a process of its own, and does as little as HTTP allows."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import httptools
import uvloop

NAME = "stand-in"
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
# The LiteLLM proxy asks which models there are.
LISTING = "application/json", json.dumps({"object": "list", "data": [{"id": NAME}]})


def answer_to(text):
    return f"I heard: {text}"


def deployment(url):
    """An entry of `model_list`, for Graft and the LiteLLM proxy alike."""
    parameters = {"model": f"openai/{NAME}", "api_base": url, "api_key": "none"}
    return {"model_name": "balanced", "litellm_params": parameters}


@contextmanager
def serving():
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            finally:
                server.terminate()


def _reply(request):
    text = answer_to(request["messages"][-1]["content"])
    common = {"id": "chatcmpl-1", "created": 1, "model": NAME}
    end = {"index": 0, "finish_reason": "stop"}
    if not request.get("stream"):
        choice = end | {"message": {"role": "assistant", "content": text}}
        whole = {"object": "chat.completion", "choices": [choice], "usage": USAGE}
        return "application/json", json.dumps(common | whole)
    first, space, rest = text.partition(" ")
    deltas = [{"role": "assistant", "content": first}, {"content": space + rest}]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [end | {"delta": {}}]}, {"choices": [], "usage": USAGE}]
    events = [json.dumps(common | {"object": "chat.completion.chunk"} | each) for each in chunks]
    return "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


class _Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser, self.body = transport, httptools.HttpRequestParser(self), b""

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, piece):
        self.body += piece

    def on_message_complete(self):
        kind, text = _reply(json.loads(self.body)) if self.body else LISTING
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n"
        self.transport.write((head + text).encode("ascii"))
        self.body = b""


async def _serve(listener):
    server = await asyncio.get_running_loop().create_server(_Connection, sock=listener)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
