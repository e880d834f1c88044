"""The last step on the way out: checks the address, and swaps placeholders for secrets."""

import asyncio
import base64
import binascii
import html
import ipaddress
import json
import re
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, quote_plus

import httpx2

from grafthost import grants
from grafthost.errors import Refused
from grafthost.grants import Origin


@dataclass(frozen=True)
class Secret:
    placeholder: str
    value: str
    also_in: tuple[str, ...]


@dataclass
class Route(httpx2.AsyncBaseTransport):
    """One agent's way to one origin that it was granted."""

    agent: str
    origin: Origin
    may_be_private: bool
    secrets: Mapping[str, Secret]
    connections: httpx2.AsyncBaseTransport
    has_sent: bool = False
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
            return await self.connections.handle_async_request(outward)

        *others, last = await self._addresses()
        for address in others:
            with suppress(httpx2.ConnectError):
                return await send(address)
        return await send(last)

    def conceal(self, text: str) -> str:
        """Servers echo what they were sent."""
        for secret in self.secrets.values():
            text = re.sub("".join(map(_spellings, secret.value)), secret.placeholder, text)
        for real, given in self._basic.items():
            text = text.replace(real, given)
        return text

    async def _trace(self, event: str, _: object) -> None:
        self.has_sent |= "send_request_headers" in event

    async def _addresses(self) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                self.origin.host, self.origin.port, type=socket.SOCK_STREAM
            )
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from None
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if not self.may_be_private and not all(
            ipaddress.ip_address(each).is_global for each in addresses
        ):
            line = grants.command(self.agent, "--host", str(self.origin), "--private")
            raise Refused(
                f"{self.origin.host} has an address that is not public. To allow it: {line}"
            )
        return addresses

    def _reveal(self, text: str, place: str, escape: Callable[[str], str] = str) -> str:
        for secret in self.secrets.values():
            if place in ("header", *secret.also_in):
                text = text.replace(secret.placeholder, escape(secret.value))
        return text

    def _reveal_header(self, value: str) -> str:
        scheme, _, given = value.partition(" ")
        if scheme.lower() == "basic":
            with suppress(binascii.Error, UnicodeError):
                real = base64.b64encode(
                    self._reveal(base64.b64decode(given).decode(), "header").encode()
                ).decode()
                self._basic[real] = given
                return f"{scheme} {real}"
        return self._reveal(value, "header")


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
