"""A server outside the sandbox, which keeps a log of what really reached it."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: str


class Service(ThreadingHTTPServer):
    """Echoes each request as JSON, unless `script` gives a status and headers, or hangs up."""

    request_queue_size = 128

    def __init__(self, authority=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.script = [], lambda request: (200, {})
        self.url = f"http://127.0.0.1:{self.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("localhost").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = f"https://localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def writes(self):
        return [each.body for each in self.received if each.method != "GET"]

    def handle_error(self, request, client_address):
        """A host that is killed hangs up."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode("latin-1")
        request = Received(
            self.command,
            self.path,
            {name.lower(): value for name, value in self.headers.items()},
            body,
        )
        self.server.received.append(request)
        if answer := self.server.script(request):
            self.send_response(answer[0])
            for header in answer[1].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(request._asdict()).encode())

    do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
