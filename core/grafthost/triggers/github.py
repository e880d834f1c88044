"""GitHub's webhooks."""

import hmac
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from grafthost.addresses import Address
from grafthost.errors import GraftError, Unauthorized
from grafthost.formats import parse_json
from grafthost.triggers.events import Delivery, Event

FORM = "application/x-www-form-urlencoded"


def sign(secret: str, body: bytes) -> str:
    return f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"


class GitHub:
    name = "github"
    events = (
        *("check_run", "check_suite", "commit_comment", "create", "delete", "deployment"),
        *("discussion", "discussion_comment", "issue_comment", "issues", "label", "milestone"),
        *("pull_request", "pull_request_comment", "pull_request_review", "push", "release"),
        *("pull_request_review_comment", "pull_request_review_thread", "repository", "status"),
        *("workflow_dispatch", "workflow_job", "workflow_run"),
    )

    def receive(self, headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
        signature = headers.get("x-hub-signature-256")
        if signature is None:
            raise Unauthorized("there is no X-Hub-Signature-256 header: give the webhook a secret")
        if not hmac.compare_digest(signature.encode(), sign(secret, body).encode()):
            raise Unauthorized("the signature does not match: the webhook has another secret")
        kind = headers.get("x-github-event")
        if not kind:
            raise GraftError("there is no X-GitHub-Event header")
        if kind == "ping":
            return Delivery(None)
        if headers.get("content-type", "").startswith(FORM) and body.startswith(b"payload="):
            body = (
                parse_qs(body.decode("latin-1"), encoding="latin-1")
                .get("payload", [""])[0]
                .encode("latin-1")
            )
        payload = parse_json(body, "the webhook's body")
        text, thread = _describe(payload)
        event = Event(source=self.name, type=kind, text=text, payload=payload, thread=thread)
        # The delivery's id is not signed, so it cannot tell a captured request from a new one.
        topics = (kind, f"{kind}.{action}") if (action := _at(payload, "action")) else (kind,)
        return Delivery(event, signature, topics, _urls(payload) if kind == "push" else None)


def _urls(payload: Any) -> tuple[str, ...]:
    urls = []
    for key in ("clone_url", "ssh_url"):
        with suppress(GraftError):
            Address.of(url := str(_at(payload, "repository", key)))
            urls.append(url)
    return tuple(urls)


def _describe(payload: Any) -> tuple[str, str | None]:
    """The words that a person wrote, and the conversation that they belong to."""
    repo = _at(payload, "repository", "full_name")
    for kind in ("issue", "pull_request", "discussion"):
        if _at(payload, kind):
            number = _at(payload, kind, "number")
            said = _at(payload, "comment", "body") or _at(payload, "review", "body")
            parts = (_at(payload, kind, "title"), said or _at(payload, kind, "body"))
            thread = f"{repo}#{number}" if repo and number else None
            return "\n\n".join(str(part) for part in parts if part), thread
    return str(
        _at(payload, "head_commit", "message") or _at(payload, "release", "body") or ""
    ), None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
