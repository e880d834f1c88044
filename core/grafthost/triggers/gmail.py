"""Gmail. A push says only that something changed, so the messages are fetched afterwards."""

import asyncio
import base64
import ssl
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import Field

from grafthost.common.concurrency import Shared
from grafthost.common.formats import parse_json
from grafthost.errors import GraftError, NotFound, Unauthorized, Unavailable
from grafthost.settings.gmail import GmailSettings
from grafthost.triggers import mail
from grafthost.triggers.options import Line
from grafthost.triggers.payloads import at, list_at, text_at
from grafthost.triggers.proofs import require_same
from grafthost.triggers.source import Endpoint, Found, Happening, Incoming, PolledSource, Polling

SECONDS = 30
AT_A_TIME = 20
RENEW_SECONDS = 86_400  # a watch lapses after seven days
KEYS_KEPT_SECONDS, KEYS_ASKED_SECONDS = 3600, 60
ISSUERS = ("https://accounts.google.com", "accounts.google.com")
Ask = Callable[..., Awaitable[Any]]


class Account(Polling):
    credential: Line = "GMAIL"  # the secret that holds its OAuth credential
    label: Line = "INBOX"
    topic: Line | None = None  # in Pub/Sub, to which Gmail is told to push
    service_account: Line | None = None  # as which Pub/Sub signs
    audience: Line | None = None
    every: float = Field(300, ge=1, le=86_400)


class Gmail(PolledSource[Account]):
    name = "gmail"
    options = Account
    is_pushed = True

    def __init__(self, settings: GmailSettings) -> None:
        self._settings = settings
        self._keys: dict[str, Any] = {}
        self._keys_at = -float(KEYS_KEPT_SECONDS)
        self._fetching: Shared[None] = Shared()

    def check(self, hook: Endpoint[Account]) -> None:
        if hook.options.service_account and not hook.options.audience and hook.url[0] == "/":
            raise GraftError("with `service_account`, set `audience` or the host's `public_url`")

    def instructions(self, hook: Endpoint[Account]) -> str:
        account = hook.options.service_account
        proof = f"authentication as {account}" if account else "?token=SECRET after it"
        return (
            f"Store the mailbox's OAuth credential: graft secret set {hook.options.credential}. "
            "For mail to arrive at once, let gmail-api-push@system.gserviceaccount.com publish to "
            "a Pub/Sub topic, name it in the option `topic`, and give it a push subscription to "
            f"the URL, with {proof}."
        )

    async def verify(self, request: Incoming, hook: Endpoint[Account]) -> None:
        if not hook.options.service_account:
            return require_same(request.query.get("token", ""), hook.secret, "`token` in the URL")
        import jwt  # slow to import

        token = request.headers.get("authorization", "").partition(" ")[2]
        try:
            key = await self._key(str(jwt.get_unverified_header(token).get("kid")))
            claims = jwt.decode(
                token,
                jwt.PyJWK(key),
                ["RS256"],
                audience=hook.options.audience or hook.url,
                issuer=ISSUERS,
                leeway=60,
                options={"require": ["exp"]},
            )
        except jwt.PyJWTError as error:
            why = str(error).encode("ascii", "replace").decode()  # it may quote the token
            raise Unauthorized(f"there is no valid token from Google: {why}") from None
        if (claims.get("email"), claims.get("email_verified")) != (
            hook.options.service_account,
            True,
        ):
            raise Unauthorized("the token is another service account's")
        return None

    async def poll(self, hook: Endpoint[Account], cursor: dict[str, Any]) -> Found:
        token = await hook.read_secret(hook.options.credential)
        async with await _client(authorization=f"Bearer {token}") as client:
            ask = partial(_ask, client, f"{self._settings.api_url}/users/me")
            profile = await ask("/profile")
            own, newest = text_at(profile, "emailAddress"), text_at(profile, "historyId")
            if cursor.get("address") != own:
                found = Found([], {"address": own, "history": newest})
            else:
                found = await _news(ask, hook.options.label, cursor, newest)
            watch = [hook.options.topic, hook.options.label, int(time.time() // RENEW_SECONDS)]
            # In a poll of its own, so that a topic at fault holds up no mail.
            if hook.options.topic and cursor.get("watch") != watch:
                if found.cursor != cursor:
                    return found._replace(has_more=True)
                await ask("/watch", {"topicName": watch[0], "labelIds": [watch[1]]})
                return Found([], cursor | {"watch": watch})
            return found

    async def _key(self, id: str) -> dict[str, Any]:
        """A stranger who names keys that do not exist cannot make the host ask again and again."""
        age = time.monotonic() - self._keys_at
        if age > (KEYS_KEPT_SECONDS if id in self._keys else KEYS_ASKED_SECONDS):
            await self._fetching.join(None, self._fetch_keys)
        if id not in self._keys:
            raise Unauthorized("the token names none of Google's keys")
        return dict(self._keys[id])

    async def _fetch_keys(self) -> None:
        try:
            async with await _client() as client:
                found = await _ask(client, self._settings.keys_url, "")
            self._keys = {text_at(key, "kid"): key for key in list_at(found, "keys")}
        finally:
            self._keys_at = time.monotonic()


async def _news(ask: Ask, label: str, cursor: dict[str, Any], newest: str) -> Found:
    wanted = {"historyTypes": "messageAdded", "labelId": label, "maxResults": AT_A_TIME}
    try:
        page = await ask("/history", startHistoryId=cursor["history"], **wanted)
    except NotFound:
        lost = "Gmail no longer has the history since the last poll, so that mail started nothing"
        return Found([], cursor | {"history": newest}, skipped=lost)
    records = list_at(page, "history")
    added = (each for record in records for each in list_at(record, "messagesAdded"))
    happenings = [
        happening
        for id in dict.fromkeys(text_at(each, "message", "id") for each in added)
        if (happening := await _message(ask, id, cursor["address"]))
    ]
    has_more = bool(records and at(page, "nextPageToken"))
    reached = text_at(records[-1], "id") if has_more else text_at(page, "historyId")
    return Found(happenings, cursor | {"history": reached}, has_more)


async def _message(ask: Ask, id: str, own: str) -> Happening | None:
    try:
        message = await ask(f"/messages/{quote(id, safe='')}", format="raw")
    except NotFound:  # it was deleted meanwhile
        return None
    raw = base64.urlsafe_b64decode(text_at(message, "raw") + "==")
    known = {"id": id, "thread_id": text_at(message, "threadId")}
    return await asyncio.to_thread(mail.happening, "gmail", raw, id, own, **known)


async def _client(**headers: str) -> httpx.AsyncClient:
    authorities = await asyncio.to_thread(ssl.create_default_context)
    return httpx.AsyncClient(verify=authorities, timeout=SECONDS, headers=headers)


async def _ask(
    client: httpx.AsyncClient, root: str, path: str, body: Any = None, **query: Any
) -> Any:
    try:
        answer = await client.request(
            "POST" if body else "GET", root + path, json=body, params=query
        )
    except httpx.HTTPError as error:
        raise Unavailable("network", f"cannot reach Google: {type(error).__name__}") from None
    if answer.status_code == HTTPStatus.NOT_FOUND:
        raise NotFound(f"Google finds nothing for {path or root}")
    found = parse_json(answer.content, f"Google's answer, with HTTP {answer.status_code},")
    if not answer.is_success:
        why = text_at(found, "error", "message")
        raise Unavailable("network", f"Google answers {answer.status_code} for {path}: {why}")
    return found
