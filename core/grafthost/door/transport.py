"""The last step on the way out: checks the address, and swaps placeholders for secrets."""

import asyncio
import base64
import functools
import html
import json
import re
import ssl
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

import httpx2

from grafthost import grants
from grafthost.errors import Refused, Unavailable
from grafthost.grants import TunnelGrant
from grafthost.grants.origins import Origin, checked_addresses

CONNECT_SECONDS = 30


class NoAnswer(Unavailable):
    """The request was sent, and may have had its effect."""


class Streams(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


@dataclass(frozen=True)
class Secret:
    placeholder: str
    value: str = field(repr=False)
    also_in: tuple[str, ...]


@dataclass
class Route(httpx2.AsyncBaseTransport):
    """One agent's way to one origin that it was granted."""

    remedy: str  # what would allow a private address
    origin: Origin
    may_be_private: bool
    secrets: Mapping[str, Secret]
    connections: httpx2.AsyncBaseTransport
    # Awaited once there is a connection, just before the first byte.
    before_sending: Callable[[], Awaitable[None]] | None = None
    has_sent: bool = False
    rejected: set[str] = field(default_factory=set)  # the secrets of a request that got a 401
    _used: set[str] = field(default_factory=set)
    _basic: dict[str, str] = field(default_factory=dict)  # as sent → as the agent gave it

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if Origin.of(str(request.url)) != self.origin:
            raise Refused(
                f"{self.origin} redirects to another host, where the door does not follow"
            )
        url = httpx2.URL(self._reveal(str(request.url), "url", _escape_for_url))
        headers = [
            (name, self._reveal_header(value))
            for name, value in request.headers.multi_items()
            if name != "content-length"
        ]
        is_form = "urlencoded" in request.headers.get("content-type", "")
        body = (await request.aread()).decode("latin-1")
        content = self._reveal(
            body, "body", _escape_for_url if is_form else _escape_for_json
        ).encode("latin-1")
        extensions = {**request.extensions, "sni_hostname": self.origin.host, "trace": self._trace}

        async def send(address: str) -> httpx2.Response:
            # To the very address that was checked, as a second look-up could give another.
            outward = httpx2.Request(
                request.method,
                url.copy_with(host=address),
                headers=headers,
                content=content,
                extensions=extensions,
            )
            response = await self.connections.handle_async_request(outward)
            if response.status_code == httpx2.codes.UNAUTHORIZED:
                self.rejected |= self._used
            return response

        try:
            *others, last = await _addresses(self.origin, self.may_be_private, self.remedy)
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from None
        for address in others:
            with suppress(httpx2.ConnectError):
                return await send(address)
        return await send(last)

    def conceal(self, text: str) -> str:
        """Servers echo what they were sent."""
        text = conceal(text, self.secrets.values())
        for real, given in self._basic.items():
            text = text.replace(real, given)
        return text

    async def _trace(self, event: str, _: object) -> None:
        if "send_request_headers" in event and not self.has_sent:
            if self.before_sending:
                await self.before_sending()
            self.has_sent = True

    def _reveal(self, text: str, place: str, escape: Callable[[str], str] = str) -> str:
        for name, secret in self.secrets.items():
            if place in ("header", *secret.also_in) and secret.placeholder in text:
                text = text.replace(secret.placeholder, escape(secret.value))
                self._used.add(name)
        return text

    def _reveal_header(self, given: str) -> str:
        real = rewrite_header(given, lambda text: self._reveal(text, "header"))
        if real != given and given.lower().startswith("basic "):
            self._basic[real.partition(" ")[2]] = given.partition(" ")[2]
        return real


async def connect(agent: str, name: str, grant: TunnelGrant) -> Streams:
    origin = Origin.of_tunnel(grant.to)
    tls: dict[str, Any] = {"ssl": trust(), "server_hostname": origin.host} if grant.tls else {}
    flags = ["--private", *["--tls"] * grant.tls]
    line = grants.command(agent, "--tunnel", f"{name}={origin}", *flags)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            *others, last = await _addresses(origin, origin.may_be_private(grant.private), line)
            for address in others:
                with suppress(OSError):
                    return Streams(*await asyncio.open_connection(address, origin.port, **tls))
            return Streams(*await asyncio.open_connection(last, origin.port, **tls))
    except (OSError, UnicodeError) as error:
        raise Unavailable("network", f"cannot reach {origin}: {error!r}") from None


def conceal(text: str, secrets: Iterable[Secret]) -> str:
    for secret in secrets:
        text = re.sub("".join(map(_spellings, secret.value)), secret.placeholder, text)
    return text


def rewrite_header(value: str, rewrite: Callable[[str], str]) -> str:
    """Basic authentication holds its password in base64."""
    scheme, _, encoded = value.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            plain = base64.b64decode(encoded).decode()
            return f"{scheme} {base64.b64encode(rewrite(plain).encode()).decode()}"
    return rewrite(value)


@functools.cache
def trust() -> ssl.SSLContext:
    return ssl.create_default_context()


async def _addresses(origin: Origin, may_be_private: bool, remedy: str) -> list[str]:
    return await checked_addresses(origin.host, may_be_private, f"To allow it: {remedy}")


def _escape_for_url(text: str) -> str:
    return quote(text, safe=":")


def _escape_for_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _spellings(character: str) -> str:
    """A pattern for the character as JSON, URLs and HTML may write it."""
    units = character.encode("utf-16-be").hex("-", 2).split("-")
    escapes = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        "".join(f"%{byte:02x}" for byte in character.encode()),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
    ]
    plain = {
        character,
        character.encode().decode("latin-1"),
        html.escape(character),
        quote_plus(character),
    }
    as_json = re.escape(_escape_for_json(character).removeprefix("\\"))
    escaped = "" if character.isalnum() else rf"|\\{{1,4}}{as_json}"
    return f"(?:(?i:{'|'.join(escapes)}){escaped}|{'|'.join(map(re.escape, plain))})"
