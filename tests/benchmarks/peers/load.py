"""The load client. While the clock runs it only sends and receives: answers are read afterwards."""

import itertools
import json
import socket
import time
import urllib.parse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httptools

PATIENCE = 120
_numbers = itertools.count()


class Exchange:
    """One request, and each piece of its answer with the seconds that it took to come."""

    def __init__(self, connection, request):
        self.pieces, self.seconds = [], None
        parser = httptools.HttpResponseParser(self)
        self.began = time.perf_counter()
        connection.sendall(request)
        while self.seconds is None:
            if not (received := connection.recv(1 << 16)):
                raise ConnectionResetError("the server hung up")
            parser.feed_data(received)
        self.status = parser.get_status_code()

    def on_body(self, piece):
        self.pieces.append((time.perf_counter() - self.began, piece))

    def on_message_complete(self):
        self.seconds = time.perf_counter() - self.began

    @property
    def body(self):
        body = b"".join(piece for _, piece in self.pieces)
        assert 200 <= self.status < 300, (self.status, body[:2000])
        return body


def json_at(*path):
    """Reads the text at this place in a JSON answer, which counts once it is whole."""

    def read(exchange):
        value = json.loads(exchange.body)
        for key in path:
            value = value[key]
        return value, exchange.seconds

    return read


def first_token(exchange):
    """Reads a streamed chat completion, which counts once the first of its text has come."""

    def text_in(stream):
        events = [each.removeprefix(b"data: ") for each in stream.split(b"\n\n")[:-1]]
        chunks = [json.loads(each) for each in events if each.startswith(b"{")]
        choices = [choice for chunk in chunks for choice in chunk["choices"]]
        return "".join(each["delta"].get("content") or "" for each in choices)

    times, pieces = zip(*exchange.pieces, strict=True)
    so_far = zip(times, itertools.accumulate(pieces), strict=True)
    return text_in(exchange.body), next((at for at, each in so_far if text_in(each)), None)


@dataclass
class Target:
    port: int
    path: str
    fields: Callable[[str], dict]  # of the request that carries a text
    read: Callable[[Exchange], tuple[str, float]]  # the answer, and its seconds
    expected: Callable[[str], str]
    token: str = ""
    is_form: bool = False

    def connect(self):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def request(self, text):
        encode = urllib.parse.urlencode if self.is_form else json.dumps
        body = encode(self.fields(text))
        lines = [
            f"POST {self.path} HTTP/1.1",
            f"host: 127.0.0.1:{self.port}",
            f"content-type: application/{'x-www-form-urlencoded' if self.is_form else 'json'}",
            f"content-length: {len(body)}",
            *([f"authorization: Bearer {self.token}"] if self.token else []),
        ]
        return "\r\n".join([*lines, "", body]).encode("ascii")

    def drive(self, text, clients, seconds):
        """Each client sends one request after another, and at least one.

        Gives the seconds of each request, and how many were answered in a second.
        """

        def client(_):
            done = []
            with self.connect() as connection:
                while not done or time.perf_counter() < began + seconds:
                    own = f"Issue {next(_numbers)}: {text}"  # so that no cache can answer it
                    done.append((own, Exchange(connection, self.request(own))))
            return done

        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as threads:
            done = [each for batch in threads.map(client, range(clients)) for each in batch]
        rate = len(done) / (time.perf_counter() - began)
        return [self._checked(*each) for each in done], rate

    def _checked(self, text, exchange):
        answer, seconds = self.read(exchange)
        assert answer == self.expected(text), exchange.body[:2000]
        return seconds
