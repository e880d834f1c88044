"""HTTP for git and LFS: where credentials may go, and which addresses may be reached."""

import functools
import ipaddress
import socket
import ssl
import tempfile
import time
import urllib.request
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import IO, Any, NamedTuple

import httpx

from grafthost.common.addresses import USUAL_PORTS
from grafthost.errors import Unavailable
from grafthost.repos import trees
from grafthost.repos.credentials import Login
from grafthost.settings.git import GitSettings

MAX_REDIRECTS = 5
MAX_SECONDS = 900
# Some forges speak git only to what calls itself git.
HEADERS = {"user-agent": "git/graft", "accept-encoding": "gzip"}

ONLY_IF_SHARED = "a skill or submodule gets the host's access only if `git.shared` lists its URL"


class Reply(NamedTuple):
    status: int
    content_type: str | None
    url: str  # after any redirects
    body: IO[bytes]


class Fence(NamedTuple):
    """Keeps requests to public addresses, and to one server that the operator named."""

    host: str
    port: int | None
    advice: str = ONLY_IF_SHARED

    def inspect(self, url: httpx.URL, event: str, details: Mapping[str, Any]) -> None:
        """Called as a request proceeds. A name may resolve differently the second time."""
        if url.host == self.host and url.port in (None, self.port):
            return
        if event == "connection.connect_tcp.started":
            with suppress(OSError):  # only a proxy may be able to resolve it
                for *_, address in socket.getaddrinfo(url.host, None):
                    self._require_public(url, str(address[0]))
        elif event == "connection.connect_tcp.complete" and not _has_proxy(url):
            stream = details["return_value"]
            try:
                self._require_public(url, stream.get_extra_info("server_addr")[0])
            except Unavailable:
                stream.close()
                raise

    def _require_public(self, url: httpx.URL, address: str) -> None:
        if not ipaddress.ip_address(address).is_global:
            where = url.netloc.decode()
            raise Unavailable("refused", f"{where} is on a private network: {self.advice}")


class Web:
    """Keeps its connections open from one request to the next."""

    def __init__(
        self, settings: GitSettings, login: Login | None = None, fence: Fence | None = None
    ) -> None:
        self.login, self.fence = login, fence
        self._client = httpx.Client(
            verify=_authorities(),
            timeout=settings.timeout_seconds,
            limits=httpx.Limits(keepalive_expiry=60),
        )

    def close(self) -> None:
        self._client.close()

    def request(
        self,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None = None,
        limit: int = trees.MAX_BYTES,
    ) -> Reply:
        """A GET, or with content a POST."""
        try:
            return self._follow(httpx.URL(url), httpx.Headers(headers), content, limit)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            # Only the host is named: the rest of a link may be a pass.
            host = url.partition("//")[2].partition("/")[0].rpartition("@")[2]
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "SSL_CERT_FILE can name a private authority"
                raise Unavailable(
                    "certificate", f"cannot trust {host}: {error}; {advice}"
                ) from None
            why = error if isinstance(error, httpx.NetworkError) else type(error).__name__
            raise Unavailable("git", f"cannot reach {host}: {why}") from None

    def _follow(
        self, url: httpx.URL, headers: httpx.Headers, content: bytes | None, limit: int
    ) -> Reply:
        for _ in range(MAX_REDIRECTS):
            with closing(self._send_signed(url, headers, content)) as response:
                if not response.has_redirect_location:
                    kind = response.headers.get("content-type")
                    return Reply(response.status_code, kind, str(url), _save(response, limit))
            last, url = url, url.join(response.headers["location"])
            if last.scheme == "https" != url.scheme:
                raise Unavailable("refused", f"{last.host} redirects from HTTPS to {url.scheme}")
            if origin_of(url) != origin_of(last):
                headers.pop("authorization", None)
        raise httpx.TooManyRedirects("")

    def _send_signed(
        self, url: httpx.URL, headers: httpx.Headers, content: bytes | None
    ) -> httpx.Response:
        login = self.login
        if not login or origin_of(url) != login.origin or "authorization" in headers:
            return self._send(url, headers, content)
        response = self._send(url, {**headers, **(tried := login.headers())}, content)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            response.close()
            if (renewed := login.renew()) != tried:
                return self._send(url, {**headers, **renewed}, content)
        return response

    def _send(
        self, url: httpx.URL, headers: Mapping[str, str], content: bytes | None
    ) -> httpx.Response:
        # Made apart from the client, which would add cookies.
        request = httpx.Request(
            "GET" if content is None else "POST",
            url,
            headers={**HEADERS, **headers},
            content=content,
            extensions={"trace": partial(self.fence.inspect, url)} if self.fence else {},
        )
        # A server may close an idle connection just as it is used.
        with suppress(httpx.RemoteProtocolError, httpx.ReadError):
            return self._client.send(request, stream=True)
        return self._client.send(request, stream=True)


def _save(response: httpx.Response, limit: int) -> IO[bytes]:
    """Read to the end, or the connection could not be used again."""
    deadline = time.monotonic() + MAX_SECONDS
    with ExitStack() as unless_whole:
        body = unless_whole.enter_context(tempfile.SpooledTemporaryFile(8 << 20))
        for chunk in response.iter_bytes() if response.is_success else ():
            body.write(chunk)
            if body.tell() > limit or time.monotonic() > deadline:
                bounds = f"{limit:,} bytes or {MAX_SECONDS} seconds"
                raise Unavailable("limit", f"{response.url.host} went past {bounds} in one answer")
        unless_whole.pop_all()
    body.seek(0)
    return body


def _has_proxy(url: httpx.URL) -> bool:
    proxies = urllib.request.getproxies()
    return bool({url.scheme, "all"} & proxies.keys()) and not urllib.request.proxy_bypass(url.host)


def origin_of(url: httpx.URL | str) -> tuple[str, str, int | None]:
    url = httpx.URL(url)
    return url.scheme, url.host, url.port or USUAL_PORTS.get(url.scheme)


@functools.cache
def _authorities() -> ssl.SSLContext:
    """The system's, which is where a company's own are installed."""
    return ssl.create_default_context()
