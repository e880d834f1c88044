"""Every command is a client of the REST API: of the running host, or else of one of its own."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from grafthost import folders, paths
from grafthost.errors import GraftError, Unavailable


class Rejected(GraftError):
    """The host's own error, as it sent it."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = HTTPStatus(response.status_code)
        try:
            super().__init__(json.loads(response.read())["error"]["message"])
        except (ValueError, KeyError):
            super().__init__(f"the host answered {self.status.value}; its log says why")


class Client:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def get(self, *path: str, **query: Any) -> Any:
        return self._send(
            "GET", path, params={name: value for name, value in query.items() if value is not None}
        )

    def post(self, *path: str, **body: Any) -> Any:
        return self._send("POST", path, content=json.dumps(body))

    def put(self, *path: str, **body: Any) -> Any:
        return self._send("PUT", path, content=json.dumps(body))

    def delete(self, *path: str) -> None:
        self._send("DELETE", path)

    def download(self, *path: str) -> bytes:
        if (response := self.http.get(_url(path))).is_error:
            raise Rejected(response)
        return response.content

    def follow(self, run_id: str) -> Iterator[Any]:
        """Each piece of text that the run emits, and then the run."""
        with self.http.stream("GET", _url(("runs", run_id, "events"))) as response:
            if response.is_error:
                raise Rejected(response)
            # Not `iter_lines`, which also splits at separators that JSON leaves in its strings.
            unfinished = bytearray()
            for chunk in response.iter_bytes():
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    yield from (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))

    def _send(self, method: str, path: tuple[str, ...], **options: Any) -> Any:
        response = self.http.request(method, _url(path), **options)
        if response.is_error:
            raise Rejected(response)
        return response.json() if response.content else None


@contextmanager
def connect(host: AbstractContextManager[tuple[str, str]] | None = None) -> Iterator[Client]:
    with (
        host or _find_host(paths.home()) as (url, token),
        # Always on this machine, so there is no proxy to use and no certificate to check.
        httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {token}"},
            timeout=None,
            trust_env=False,
            verify=False,
        ) as http,
    ):
        try:
            yield Client(http)
        except httpx.TransportError as error:
            raise Unavailable("host", f"lost the host at {url}: {error}") from None


def _find_host(home: Path) -> AbstractContextManager[tuple[str, str]]:
    card = paths.calling_card(home)
    if card.exists() and folders.is_locked(card.parent):
        address = json.loads(card.read_text())
        return nullcontext((address["url"], address["token"]))
    from grafthost.web.server import in_a_thread  # a second's worth of imports

    return in_a_thread(home)


def _url(path: tuple[str, ...]) -> str:
    if not all(path):
        raise GraftError("a name or id is empty")
    return "/api/" + "/".join(
        quote(part, safe="", errors="replace").replace(".", "%2E") for part in path
    )
