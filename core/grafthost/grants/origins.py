"""Where a request or a tunnel leads, in one spelling."""

import asyncio
import ipaddress
import re
import socket
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from grafthost.errors import Refused

_PORTS = {"https": 443, "http": 80}
_HOST = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|[0-9a-f:.]+")


class Origin(NamedTuple):
    scheme: str
    host: str  # in a grant, it may begin with `*.`
    port: int

    @classmethod
    def of(cls, text: str) -> Self:
        """From a URL, or from a bare host, which means HTTPS."""
        parts = urlsplit(text if "://" in text else f"https://{text}")
        host = (parts.hostname or "").removesuffix(".")
        if parts.scheme not in _PORTS or parts.username or not _HOST.fullmatch(host):
            raise ValueError(
                f"{text[:200]!r} is not a host, such as api.example.org or http://127.0.0.1:3000"
            )
        return cls(parts.scheme, host, parts.port or _PORTS[parts.scheme])

    @classmethod
    def of_tunnel(cls, text: str) -> Self:
        host, _, port = text.lower().rpartition(":")
        host = host.removeprefix("[").removesuffix("]")
        is_port = re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65_536
        if "*" in host or not (_HOST.fullmatch(host) and is_port):
            raise ValueError(f"{text[:200]!r} is not one host and a port, such as db.internal:5432")
        return cls("tcp", host, int(port))

    def covers(self, other: "Origin") -> bool:
        below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (self.host == other.host or below) and (self.scheme, self.port) == (
            other.scheme,
            other.port,
        )

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            return None

    def may_be_private(self, is_granted_so: bool) -> bool:
        """Whoever granted an address, and not a name, knew whether it is private."""
        return is_granted_so or self.address is not None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS.get(self.scheme) else f":{self.port}"
        return f"{'http://' * (self.scheme == 'http')}{host}{port}"


async def checked_addresses(host: str, may_be_private: bool, advice: str) -> list[str]:
    """Connect to one of these, and not to the name, which may lead elsewhere the next time."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    if not (may_be_private or all(ipaddress.ip_address(each).is_global for each in addresses)):
        raise Refused(f"{host} has an address that is not public. {advice}")
    return addresses
