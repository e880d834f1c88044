"""Posts JSON, signed as Standard Webhooks says."""

import asyncio
import base64
import hmac
import json
import ssl
import time
from contextlib import suppress
from typing import Any

import httpx2

from grafthost.errors import GraftError, Unavailable
from grafthost.grants.origins import checked_addresses

SECONDS = 10


def signature(secret: str, id: str, timestamp: int, body: bytes) -> str:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        raise GraftError(
            "the signing secret must be base64, as from `openssl rand -base64 32`"
        ) from None
    signed = hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"


async def post(
    id: str, message: Any, url: str, secret: str, private_hosts: list[str] | None
) -> None:
    """Of hosts that are not public, only `private_hosts` are reached, or with None, any.

    An error names only the URL's host, as the rest of it may be a secret.
    """
    timestamp, body = int(time.time()), json.dumps(message).encode()
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(timestamp),
    }
    if secret:
        headers["webhook-signature"] = signature(secret, id, timestamp, body)
    try:
        target = httpx2.URL(url)
    except (httpx2.InvalidURL, UnicodeError):
        raise GraftError("the webhook's URL cannot be read") from None
    try:
        async with asyncio.timeout(SECONDS):
            status = await _post(target, headers, body, private_hosts)
    except (httpx2.HTTPError, OSError, UnicodeError) as error:
        why = str(error) or type(error).__name__
        raise Unavailable("network", f"cannot reach {target.host}: {why}") from None
    if not httpx2.codes.is_success(status):
        raise Unavailable("network", f"{target.host} answered {status}")


async def addresses_of(name: str, netloc: str, private_hosts: list[str] | None) -> list[str]:
    may_be_private = private_hosts is None or netloc in map(str.lower, private_hosts)
    advice = f"To allow it, the host's operator adds {netloc} to `alerts.private_hosts`"
    return await checked_addresses(name, may_be_private, advice)


async def _post(
    url: httpx2.URL, headers: dict[str, str], body: bytes, private_hosts: list[str] | None
) -> int:
    name = url.raw_host.decode()
    addresses = await addresses_of(name, url.netloc.decode(), private_hosts)
    authorities = await asyncio.to_thread(ssl.create_default_context)
    async with httpx2.AsyncClient(verify=authorities, timeout=None, trust_env=False) as client:

        async def send(address: str) -> int:
            # To the very address that was checked. No redirect is followed, and no answer read.
            async with client.stream(
                "POST",
                url.copy_with(host=address),
                headers=headers | {"host": url.netloc.decode()},
                content=body,
                extensions={"sni_hostname": name},
            ) as response:
                return response.status_code

        for address in addresses[:-1]:
            with suppress(httpx2.ConnectError):
                return await send(address)
        return await send(addresses[-1])
