"""A browser's cookies, and the proof that a request comes from one of the host's own pages."""

import secrets
from datetime import timedelta
from typing import Literal

from fastapi import Request, Response

from grafthost.common.folders import digest
from grafthost.errors import Refused

Purpose = Literal["session", "sign-in"]
PROOF = "graft-csrf"


def read(request: Request, purpose: Purpose) -> str:
    return request.cookies.get(_name(request, purpose), "")


def write(
    request: Request, response: Response, purpose: Purpose, value: str, lifetime: timedelta
) -> None:
    # Behind a proxy, only the browser and the settings know whether there is TLS.
    origin = request.headers.get("origin") or request.app.state.host.settings.public_url or ""
    response.set_cookie(
        _name(request, purpose),
        value,
        max_age=int(lifetime.total_seconds()),
        secure=origin.startswith("https://"),
        httponly=True,
        samesite="lax",
    )


def forget(request: Request, response: Response, purpose: Purpose) -> None:
    write(request, response, purpose, "", timedelta())


def proof_for(request: Request) -> str:
    """Pages carry it. Another site can neither read it nor send a header of its choice."""
    return digest(PROOF, read(request, "session"))


def require_proof(request: Request) -> None:
    given = request.headers.get(PROOF, "")
    if not secrets.compare_digest(given.encode(), proof_for(request).encode()):
        raise Refused("this request is not from a current page of this host; reload the page")


def _name(request: Request, purpose: Purpose) -> str:
    """Cookies ignore ports, so two hosts on one machine need two names."""
    return f"graft-{purpose}-{digest(request.app.state.host.ledger.signer.public_key)[:8]}"
