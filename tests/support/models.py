"""A scripted model provider: a real HTTP server that speaks OpenAI's chat and embedding APIs."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-provider-key-that-agents-must-not-see"


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"


@dataclass
class Verbatim:
    """An answer in some other provider's API: a body, or a list of events."""

    body: dict | list


def calls(*replies):
    """Several `call(…)` in one reply."""
    made = [reply["tool_calls"][0] for reply in replies]
    return {"tool_calls": [each | {"index": n, "id": f"call_{n}"} for n, each in enumerate(made)]}


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {
        "tool_calls": [{"index": 0, "id": f"call_{tool}", "type": "function", "function": function}]
    }


def echo(request):
    return f"{request['model']} heard: {request['messages'][-1]['content']}"


class Provider(ThreadingHTTPServer):
    """`script` maps a request to text, to a message such as `call(…)`, or to a `Failure`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reset(self):
        self.script, self.requests = echo, []

    def play(self, *replies):
        """Give these replies in turn, and then the last one for ever."""
        remaining = list(replies)
        self.script = lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def deployment(self, name, **parameters):
        given = {
            "model": f"openai/{name}-model",
            "api_base": self.url,
            "api_key": KEY,
            **parameters,
        }
        return {"model_name": name, "litellm_params": given}

    def handle_error(self, request, client_address):
        """A host that is killed hangs up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _embeddings(request):
    """Each text's vector is its length and a half."""
    data = [
        {"object": "embedding", "index": index, "embedding": [float(len(text)), 0.5]}
        for index, text in enumerate(request["input"])
    ]
    usage = {"prompt_tokens": 5, "total_tokens": 5}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request | {"authorization": self.headers["authorization"]})
        if self.path.endswith("/embeddings"):
            return self._send(200, json.dumps(_embeddings(request)))
        reply = self.server.script(request)
        if isinstance(reply, Verbatim) and isinstance(reply.body, list):
            return self._stream(map(json.dumps, reply.body))
        if isinstance(reply, Verbatim):
            return self._send(200, json.dumps(reply.body))
        if isinstance(reply, Failure):
            return self._send(reply.status, json.dumps({"error": {"message": reply.message}}))
        message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        common = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        if not request.get("stream"):
            choices = [{**end, "message": message}]
            return self._send(
                200,
                json.dumps(
                    {**common, "object": "chat.completion", "choices": choices, "usage": usage}
                ),
            )
        deltas = (
            [{"content": word} for word in reply.partition(" ") if word]
            if isinstance(reply, str)
            else [message]
        )
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{**end, "delta": {}}]}, {"choices": [], "usage": usage}]
        events = [
            json.dumps({**common, "object": "chat.completion.chunk", **chunk}) for chunk in chunks
        ]
        return self._stream([*events, "[DONE]"])

    def _stream(self, events):
        self._send(200, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
