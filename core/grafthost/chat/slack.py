"""Slack's Events API, and the buttons on its messages to reviewers."""

import html
import re
import time
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qs

from pydantic import Field

from grafthost.chat.channel import (
    SAMPLE,
    Channel,
    ChatOptions,
    Message,
    SecretName,
    sample_sender,
    token_in,
)
from grafthost.chat.sending import Post, Receipt
from grafthost.chat.slack_reviews import Click, Reviews
from grafthost.common.formats import parse_json
from grafthost.triggers.payloads import at, sample_body
from grafthost.triggers.proofs import header, hmac_hex, require_recent, require_same
from grafthost.triggers.source import Answer, Delivery, Endpoint, Incoming, Reply

SlackId = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]{1,30}$")]
# The other subtypes are edits and news.
SAID_BY_A_PERSON = (None, "file_share", "me_message", "thread_broadcast")
PLAIN = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
# Slack's errors come with a 200. Any other is final.
_STATUSES = {
    "ratelimited": HTTPStatus.TOO_MANY_REQUESTS,
    "rate_limited": HTTPStatus.TOO_MANY_REQUESTS,
    "invalid_auth": HTTPStatus.UNAUTHORIZED,
    "token_expired": HTTPStatus.UNAUTHORIZED,
    "token_revoked": HTTPStatus.UNAUTHORIZED,
    "fatal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
    "internal_error": HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Options(ChatOptions):
    token: SecretName = "SLACK_BOT_TOKEN"
    review_channel: SlackId | None = None
    reviewers: dict[SlackId, str] = {}  # to the names of their tokens


class Slack(Channel[Options]):
    name, options, events, limit = "slack", Options, ("app_mention", "message"), 4000
    issued_secret = "your Slack app's Signing Secret"

    def __init__(self, api_url: str, reviews: Reviews) -> None:
        super().__init__(api_url)
        self._reviews = reviews

    def instructions(self, hook: Endpoint[Options]) -> str:
        return (
            f"Under Event Subscriptions and under Interactivity, give the URL {hook.url}\n"
            "Subscribe the bot to app_mention and message.im, and give it the scope chat:write.\n"
            f"Install the app, and store its bot token: graft secret set {hook.options.token}"
        )

    async def verify(self, request: Incoming, hook: Endpoint[Options]) -> None:
        timestamp = header(request, "X-Slack-Request-Timestamp")
        signature = _sign(hook.secret, timestamp, request.body)
        require_same(header(request, "X-Slack-Signature"), signature)
        require_recent(timestamp)

    async def receive(self, request: Incoming, hook: Endpoint[Options]) -> Delivery:
        if request.body.startswith(b"payload="):  # the content type is not signed
            form = parse_qs(request.body.decode(errors="replace"), keep_blank_values=True)
            return self._clicked(parse_json(form["payload"][0], "the payload"), hook)
        match envelope := request.json():
            case {"type": "url_verification", "challenge": str(challenge)}:
                return Delivery(answer=Answer({"challenge": challenge}))
            case {
                "event": {"type": "message" | "app_mention", "channel": str(), "ts": str()} as said
            }:
                is_a_persons = said.get("user") and said.get("subtype") in SAID_BY_A_PERSON
                is_a_bots = said.get("bot_id") or said.get("user") == _our_bot(envelope)
                if is_a_persons and not (is_a_bots or "edited" in said):
                    return self.admit([_message(envelope, said)], hook)
                return Delivery(answer=Answer())  # each reply comes back this way, and is no news
        return Delivery(answer=Answer(), skipped="it is neither a message nor a mention")

    def sample(self, hook: Endpoint[Options], text: str) -> Incoming:
        said = {"type": "app_mention", "user": sample_sender(hook), "text": self.escape(text)}
        body = sample_body(event=said | {"channel": SAMPLE, "ts": f"{time.time():.6f}"})
        timestamp = str(int(time.time()))
        signature = _sign(hook.secret, timestamp, body)
        return Incoming(
            body, {"x-slack-request-timestamp": timestamp, "x-slack-signature": signature}
        )

    def escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    async def posts(self, reply: Reply, hook: Endpoint[Options]) -> list[Post]:
        if "approval" not in reply.to:
            return await super().posts(reply, hook)
        card = await self._reviews.card(reply.to["approval"], bool(hook.options.reviewers))
        channel = hook.options.review_channel
        return [await self._post({"channel": channel, **card}, hook)] if card and channel else []

    async def post_for(self, text: str, to: dict[str, Any], hook: Endpoint[Options]) -> Post:
        return await self._post({**to, "text": text}, hook)

    def read(self, status: int, said: Any) -> Receipt:
        error = at(said, "error")
        if status == HTTPStatus.OK and not at(said, "ok"):
            status = _STATUSES.get(str(error), HTTPStatus.BAD_REQUEST)
        return Receipt(status, error)

    async def _post(self, message: dict[str, Any], hook: Endpoint[Options]) -> Post:
        method = "chat.postEphemeral" if "user" in message else "chat.postMessage"
        body = {key: value for key, value in message.items() if value is not None} | PLAIN
        token = await token_in(hook.options.token, hook)
        return Post(f"{self.api_url}/{method}", body, f"Bearer {token}")

    def _clicked(self, payload: Any, hook: Endpoint[Options]) -> Delivery:
        if not (click := Click.of(payload)):
            return Delivery(answer=Answer(), skipped="it is not a click on a request's button")
        reviewer = hook.options.reviewers.get(click.user)
        why = (
            f"{click.user} may not decide. Map that id to a token's name in the option `reviewers`"
        )
        # A decision may push a commit, which takes longer than Slack waits.
        decide = partial(self._reviews.decide, click, reviewer, hook.id, hook.team)
        return Delivery(answer=Answer(), skipped=None if reviewer else why, afterwards=decide)


def _sign(secret: str, timestamp: str, body: bytes) -> str:
    return "v0=" + hmac_hex(secret, f"v0:{timestamp}:".encode() + body)


def _message(envelope: dict[str, Any], said: dict[str, Any]) -> Message:
    channel, is_direct = said["channel"], said.get("channel_type") == "im"
    thread = said.get("thread_ts") or (None if is_direct else said["ts"])
    # In a shared channel, the envelope names the app's workspace, whoever spoke.
    ours = None if envelope.get("is_ext_shared_channel") else envelope.get("team_id")
    return Message(
        # Not `event_id`: one message can come both as a mention and as a message.
        identity=f"{channel} {said['ts']}",
        sender=str(said["user"]),
        places={"channel": channel, "workspace": said.get("user_team") or said.get("team") or ours},
        thread=(channel, thread),
        text=_as_typed(str(said.get("text") or "").removeprefix(f"<@{_our_bot(envelope)}>")),
        payload={key: value for key, value in envelope.items() if key != "token"},
        reply_to=None if channel == SAMPLE else {"channel": channel, "thread_ts": thread},
        type=said["type"],
    )


def _our_bot(envelope: dict[str, Any]) -> str | None:
    match envelope:
        case {"authorizations": [{"is_bot": True, "user_id": str(id)}, *_]}:
            return id
    return None


def _as_typed(text: str) -> str:
    def link(found: re.Match[str]) -> str:
        url, label = found.groups()
        return url if not label else label if url.endswith(label) else f"{label} ({url})"

    text = re.sub(r"<((?:https?|mailto):[^<>|]*)(?:\|([^<>]*))?>", link, text)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
