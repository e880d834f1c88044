"""A private package index on loopback, with real wheels and source archives."""

import base64
import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "deploy", "index-p@ss/word"


def wheel(name, version, requires=()):
    """Its one module has a `VERSION`."""
    info, content = f"{name}-{version}.dist-info", io.BytesIO()
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", content.getvalue()


def source(name, version, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", content.getvalue()


class Index(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.address}/simple"
        self.files, self.asked = {}, []
        self.status = None  # answers everything, if set
        self.open = threading.Event()  # downloads wait for it
        self.open.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """uv hangs up when it has read enough."""

    def publish(self, file):
        """Returns the file's hash."""
        self.files[file[0]] = file[1]
        return f"sha256:{hashlib.sha256(file[1]).hexdigest()}"

    def visits(self, name):
        return self.asked.count(f"/simple/{name}/")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._answer(405)

    def do_GET(self):
        index, (_, kind, name, *_) = self.server, self.path.split("/")
        expected = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if index.status or (
            kind != "public" and self.headers["authorization"] != f"Basic {expected}"
        ):
            return self._answer(index.status or 401)
        index.asked.append(self.path)
        if kind != "simple":
            index.open.wait()
            return self._answer(200 if name in index.files else 404, index.files.get(name, b""))
        links = "".join(
            f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
            for file, content in list(index.files.items())
            if file.startswith(f"{name}-")
        )
        return self._answer(200 if links else 404, links.encode())

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "text/html")
        self.send_header("content-length", str(len(body)))
        self.send_header("cache-control", "no-store")
        self.end_headers()
        self.wfile.write(body)
