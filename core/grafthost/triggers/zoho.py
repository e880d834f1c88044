"""Zoho's workflow webhooks and CRM notifications, which carry a shared token."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from grafthost.common.folders import digest
from grafthost.errors import GraftError, Unauthorized
from grafthost.triggers.events import Event
from grafthost.triggers.options import NoOptions
from grafthost.triggers.payloads import list_at, paragraphs, sample_body, text_at
from grafthost.triggers.proofs import require_among
from grafthost.triggers.source import Delivery, Endpoint, Happening, Incoming, WebhookSource

LARGEST_UNPROVEN = 64 << 10  # what is parsed for a stranger, to find a notification's token
LONGEST_SUMMARY = 4000


class Zoho(WebhookSource[NoOptions]):
    name = "zoho"
    options = NoOptions

    async def verify(self, request: Incoming, hook: Endpoint[NoOptions]) -> None:
        given = [request.headers.get("x-zoho-token", ""), request.query.get("token", "")]
        if len(request.body) <= LARGEST_UNPROVEN:
            with suppress(GraftError):
                given.append(text_at(_fields(request), "token"))
        if not any(given):
            raise Unauthorized("there is no X-Zoho-Token header, and no `token` field or parameter")
        require_among(given, hook.secret, "token")

    async def receive(self, request: Incoming, hook: Endpoint[NoOptions]) -> Delivery:
        payload = _fields(request)
        if isinstance(payload, dict):
            payload = {**request.query, **payload}
            payload.pop("token", None)
        module, operation = text_at(payload, "module"), text_at(payload, "operation")
        kind = ".".join(filter(None, [module, operation])) or text_at(payload, "event") or "event"
        ids = list(map(str, list_at(payload, "ids"))) or [text_at(payload, "id")]
        rest = text_at(payload, "text") or json.dumps(payload, ensure_ascii=False)[:LONGEST_SUMMARY]
        event = Event(
            source=self.name,
            type=kind,
            text=paragraphs(f"{kind} {', '.join(ids)}".strip(), rest),
            payload=payload,
            thread=f"{module}/{ids[0]}".lstrip("/") if len(ids) == 1 and ids[0] else None,
        )
        return Delivery([Happening(event, digest(payload), (module,) if module else ())])

    def instructions(self, hook: Endpoint[NoOptions]) -> str:
        return (
            "In a workflow's webhook: paste the URL, add the header X-Zoho-Token with the secret, "
            "and send `module`, `id` and the time of the change. For CRM's Notification API: give "
            "the URL as `notify_url` and the secret as `token`."
        )

    def sample(self, hook: Endpoint[NoOptions], text: str) -> Incoming:
        body = sample_body(module="Leads", operation="insert", ids=["1"], text=text)
        return Incoming(body, {"x-zoho-token": hook.secret})


def _fields(request: Incoming) -> Any:
    if request.body.lstrip()[:1] in (b"{", b"["):
        return request.json()
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise GraftError("set the webhook's body to raw JSON or x-www-form-urlencoded")
    return dict(parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True))
