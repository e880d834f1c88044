"""git's own HTTP backend behind a server that a test can watch and make misbehave."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.forges import PLAIN_GIT, Clone, new_name


class GitHttp(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.password = None
        self.protocol_2 = True
        self.fault = None  # given a request's path: a status, headers and a body, or None
        self.requests = []  # each one's path, password and client port

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on a server that misbehaves."""

    def repo(self, files=None, name=None, branch="main"):
        name = f"{name or new_name()}.git"
        clone = Clone.of_bare(self.folder / name, f"{self.url}/{name}", branch)
        if files:
            clone.commit(files)
        return clone

    @property
    def passwords(self):
        return {password for _, password, _ in self.requests if password}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        pair = base64.b64decode(self.headers.get("authorization", "")[6:]).decode()
        server.requests.append((self.path, pair.partition(":")[2], self.client_address[1]))
        answer = server.fault and server.fault(self.path)
        if not answer and server.password not in (None, pair.partition(":")[2]):
            answer = 401, {"www-authenticate": "Basic"}, b""
        status, headers, content = answer or self._ask_git(body)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET  # noqa: N815

    def _ask_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", "") if self.server.protocol_2 else "",
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "HTTP_CONTENT_ENCODING": self.headers.get("content-encoding", ""),
            "CONTENT_TYPE": self.headers.get("content-type", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables | PLAIN_GIT, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        return int(headers.pop("Status", "200")[:3]), headers, content

    def log_message(self, *_):
        pass
