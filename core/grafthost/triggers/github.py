"""GitHub's webhooks, and Gitea's, which follow them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import unquote_to_bytes

from grafthost.common.addresses import Address
from grafthost.common.formats import parse_json
from grafthost.errors import GraftError
from grafthost.triggers.events import Event
from grafthost.triggers.options import NoOptions
from grafthost.triggers.payloads import at, paragraphs, sample_body, text_at
from grafthost.triggers.proofs import fingerprint, header, hmac_hex, require_same
from grafthost.triggers.source import Delivery, Endpoint, Happening, Incoming, Sender, WebhookSource

# The event's name is not signed, so a captured body could be sent as another kind of event.
_SHAPES = {  # the keys that each always has, and those that it never has
    "issues": (("issue",), ("comment", "pull_request")),
    "issue_comment": (("issue", "comment"), ()),
    "pull_request": (("pull_request",), ("comment", "issue", "review", "thread")),
    "push": (("after",), ("comment", "issue", "pull_request")),
}
_WRITING = ("opened", "created", "edited", "submitted", "reviewed")
_DETAILS = (("review", "state"), ("review", "type"), ("label", "name"), ("assignee", "login"))


def sign(secret: str, body: bytes) -> str:
    return f"sha256={hmac_hex(secret, body)}"


class GitHub(WebhookSource[NoOptions]):
    name: ClassVar[str] = "github"
    options = NoOptions
    events = (
        *("check_run", "check_suite", "commit_comment", "create", "delete", "deployment"),
        *("discussion", "discussion_comment", "issue_comment", "issues", "label", "milestone"),
        *("pull_request", "pull_request_comment", "pull_request_review", "push", "release"),
        *("pull_request_review_comment", "pull_request_review_thread", "repository", "status"),
        *("workflow_dispatch", "workflow_job", "workflow_run"),
    )
    event_header = "X-GitHub-Event"
    signature_header = "X-Hub-Signature-256"

    def signature(self, secret: str, body: bytes) -> str:
        return sign(secret, body)

    async def verify(self, request: Incoming, hook: Endpoint[NoOptions]) -> None:
        given = header(request, self.signature_header)
        require_same(given, self.signature(hook.secret, request.body))

    async def receive(self, request: Incoming, hook: Endpoint[NoOptions]) -> Delivery:
        if not (kind := request.headers.get(self.event_header.lower())):
            raise GraftError(f"there is no {self.event_header} header")
        if kind == "ping":
            return Delivery()
        body = _json_in(request.body)
        payload = parse_json(body, "the webhook's body")
        always, never = _SHAPES.get(kind, ((), ()))
        if not all(at(payload, key) for key in always) or any(at(payload, key) for key in never):
            return Delivery(skipped=f"{self.event_header} says {kind}, and the body is not that")
        # Nor is the delivery's id signed, so it cannot tell a captured request from a new one.
        return Delivery([happening(self.name, kind, payload, fingerprint(body))])

    def instructions(self, hook: Endpoint[NoOptions]) -> str:
        return (
            "In the repo's Settings, Webhooks, Add webhook: paste the URL as the Payload URL and "
            "the secret as the Secret, and choose the events."
        )

    def sample(self, hook: Endpoint[NoOptions], text: str) -> Incoming:
        body = sample_body(
            action="opened",
            repository={"full_name": "graft/test"},
            issue={"number": 1, "title": text},
            sender={"login": "graft-test"},
        )
        signed = {self.signature_header.lower(): self.signature(hook.secret, body)}
        return Incoming(body, signed | {self.event_header.lower(): "issues"})


class Gitea(GitHub):
    name = "gitea"
    event_header = "X-Gitea-Event"
    signature_header = "X-Gitea-Signature"

    def signature(self, secret: str, body: bytes) -> str:
        return hmac_hex(secret, _json_in(body))

    def instructions(self, hook: Endpoint[NoOptions]) -> str:
        return (
            "In the repo's Settings, Webhooks, Add Webhook, Gitea: paste the URL as the Target URL "
            "and the secret as the Secret. Gitea calls a private address only if its "
            "`webhook.ALLOWED_HOST_LIST` names it."
        )


def happening(source: str, kind: str, payload: Any, identity: str) -> Happening:
    repo, action = text_at(payload, "repository", "full_name"), text_at(payload, "action")
    about = at(payload, "issue") or at(payload, "pull_request") or at(payload, "discussion")
    thread, said = None, ""
    if about:
        number, title = text_at(about, "number"), text_at(about, "title")
        thread = f"{repo}#{number}" if repo and number else None
        remark = at(payload, "comment") or at(payload, "review")
        words = text_at(remark or about, "body") or text_at(remark, "content")  # Gitea's review
        details = (text_at(payload, *each) for each in _DETAILS)
        act = "" if action in ("", "opened", "created") else phrase(kind, action, *details)
        text = paragraphs(
            headline(thread or repo, title), act, "" if action == "deleted" else words
        )
        if remark:
            said = words if action in _WRITING else ""
        elif action == "opened":
            said = words or title
        elif action == "edited" and at(payload, "changes", "body"):
            said = words
        elif action == "edited" and at(payload, "changes", "title"):
            said = title
    else:
        ref = text_at(payload, "ref") or text_at(payload, "release", "tag_name")
        words = text_at(payload, "head_commit", "message") or text_at(payload, "release", "body")
        text = paragraphs(
            headline(repo, phrase(kind, action, ref)), "" if action == "deleted" else words
        )
    urls = (text_at(payload, "repository", key) for key in ("clone_url", "ssh_url"))
    return Happening(
        Event(source=source, type=kind, text=text, payload=payload, thread=thread),
        identity,
        topics=(f"{kind}.{action}",) if action else (),
        sender=_sender(at(payload, "sender")),
        pushed=repo_urls(urls) if kind == "push" else None,
        said=said,
    )


def headline(place: str, title: str) -> str:
    return ": ".join(filter(None, [place, title]))


def phrase(*words: str) -> str:
    return " ".join(filter(None, words))


def repo_urls(candidates: Iterable[str]) -> tuple[str, ...]:
    urls = []
    for url in filter(None, candidates):
        with suppress(GraftError):
            Address.of(url)
            urls.append(url)
    return tuple(urls)


def _sender(user: Any) -> Sender:
    login = text_at(user, "login")
    is_bot = at(user, "type") == "Bot" or login.endswith("[bot]") or login == "gitea-actions"
    return Sender((login,), is_bot)


def _json_in(body: bytes) -> bytes:
    """Either forge can be set to send it as a form's one field."""
    if not body.startswith(b"payload="):
        return body
    return unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
