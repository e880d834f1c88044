"""Requests to a forge's API. The token goes to that one origin, and into no message."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from http import HTTPStatus
from itertools import count
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter, ValidationError

from grafthost.errors import Unavailable
from grafthost.forges.text import short_line
from grafthost.repos.credentials import Login
from grafthost.repos.transports.web import MAX_REDIRECTS, origin_of

T = TypeVar("T")
SECONDS = 30
MAX_BYTES = 4 << 20
PER_PAGE, MOST_LISTED = 50, 2000


class Api:
    """Its errors are of the kinds `credentials`, `not_found`, and for all the rest `forge`."""

    def __init__(self, client: httpx.AsyncClient, url: str, login: Login, *, bearer: bool) -> None:
        self._client, self._url, self._login, self._bearer = client, url, login, bearer
        self._host = httpx.URL(url).netloc.decode()

    async def get(self, shape: type[T], path: str, **query: str) -> T:
        return await self._ask(shape, httpx.URL(self._url + path, params=query), None)

    async def get_if_there(self, shape: type[T], path: str) -> T | None:
        try:
            return await self.get(shape, path)
        except Unavailable as error:
            if error.kind != "not_found":
                raise
        return None

    async def each(self, shape: type[list[T]], path: str, **query: str | None) -> AsyncIterator[T]:
        """The items on all pages, until there have been `MOST_LISTED`. Empty values are not sent.

        A server may give smaller pages than were asked for, so the first says what a full one is.
        """
        given = {name: value for name, value in query.items() if value}
        given |= {"per_page": str(PER_PAGE), "limit": str(PER_PAGE)}  # Gitea's name for it
        previous: list[T] = []
        for number in count(1):
            page = await self.get(shape, path, page=str(number), **given)
            if page == previous:  # there are none, or the list has no pages
                return
            for item in page:
                yield item
            if len(page) < len(previous) or number * len(page) >= MOST_LISTED:
                return
            previous = page

    async def post(self, shape: type[T], path: str, **fields: Any) -> T:
        given = {name: value for name, value in fields.items() if value is not None}
        return await self._ask(shape, httpx.URL(self._url + path), given)

    async def _ask(self, shape: type[T], url: httpx.URL, fields: Mapping[str, Any] | None) -> T:
        try:
            async with asyncio.timeout(SECONDS):
                response, body = await self._follow(url, fields)
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            why = self._quote(str(error)) if isinstance(error, httpx.NetworkError) else ""
            raise Unavailable(
                "forge", f"cannot reach {self._host}: {why or type(error).__name__}"
            ) from None
        if not response.is_success:
            raise self._explain(response, body)
        try:
            return TypeAdapter(shape).validate_json(body)
        except ValidationError:
            advice = "check `kind`, `url` and `api_url` in `[[forges]]`"
            raise Unavailable(
                "forge", f"{self._host} does not answer as its API should; {advice}"
            ) from None

    async def _follow(
        self, url: httpx.URL, fields: Mapping[str, Any] | None
    ) -> tuple[httpx.Response, bytes]:
        """A renamed repo redirects, and httpx would then turn a POST into a GET."""
        method, headers = "GET" if fields is None else "POST", self._headers()
        for _ in range(MAX_REDIRECTS):
            # Made apart from the client, which would add cookies.
            request = httpx.Request(method, url, headers=headers, json=fields)
            response = await self._client.send(request, stream=True)
            body = await self._read(response)
            if not response.has_redirect_location:
                return response, body
            url = url.join(response.headers["location"])
            if origin_of(url) != origin_of(self._url):
                message = f"{self._host} redirects to another server, where the token may not go"
                raise Unavailable("forge", f"{message}; correct its `url` or `api_url`")
        raise httpx.TooManyRedirects("")

    async def _read(self, response: httpx.Response) -> bytes:
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    message = f"{self._host} went past {MAX_BYTES:,} bytes in one answer"
                    raise Unavailable("forge", message)
        finally:
            await response.aclose()
        return bytes(body)

    def _headers(self) -> dict[str, str]:
        if not (signed := self._login.headers()):
            raise Unavailable("credentials", f"{self._host} needs a token: set `git.tokens`")
        if self._bearer:
            token = self._login.token
            if not (token.isascii() and token.isprintable()):
                raise Unavailable("credentials", f"{self._login.name} cannot be sent in a header")
            signed = {"authorization": f"Bearer {token}"}
        return {"user-agent": "graft", "accept": "application/json", **signed}

    def _explain(self, response: httpx.Response, body: bytes) -> Unavailable:
        status, who, headers = response.status_code, self._login.name, response.headers
        is_json = "json" in headers.get("content-type", "")
        said = f"HTTP {status} {self._quote(body.decode(errors='replace')) if is_json else ''}"
        said = said.rstrip()
        # GitHub also says 403 to a client that must slow down.
        throttled = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) and not throttled:
            lack = "is wrong or has expired" if status == 401 else "lacks the permission"
            return Unavailable("credentials", f"{self._host} rejects {who}, which {lack} ({said})")
        if status == HTTPStatus.NOT_FOUND:
            return Unavailable("not_found", f"{self._host} finds nothing there for {who} ({said})")
        return Unavailable("forge", f"{self._host} answers {said}")

    def _quote(self, said: str) -> str:
        return short_line(self._login.hide_in(said), 300)


def segment(name: str) -> str:
    """A name as one part of a URL's path."""
    return quote(name, safe="", errors="surrogateescape")
