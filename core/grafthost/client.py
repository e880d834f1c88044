"""A client of the REST API, for programs and for Graft's own commands. It imports no host code."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypedDict, cast
from urllib.parse import quote

from grafthost.common.token_text import clean_token
from grafthost.errors import GraftError as GraftError
from grafthost.errors import Unavailable as Unavailable

if TYPE_CHECKING:
    import httpx  # imported where it is used, or it would double the time of `graft --help`

CONNECT_SECONDS = 15
POLL_SECONDS = 50  # proxies commonly drop a request that is silent for a minute
GLANCE_SECONDS, IDLE_SECONDS = 0.5, 3  # between looks at a run with steps, and at one without


class Run(TypedDict):
    """The main fields. It has all that the API gives."""

    id: str
    agent: str
    status: str
    output: Any
    emitted: str
    error: str | None
    error_kind: str | None
    commit: str | None
    fallback: str | None
    refusals: list[str]
    usage: dict[str, Any] | None
    event: dict[str, Any]


class Approval(TypedDict):
    """The fields that every kind has."""

    id: str
    kind: str
    agent: str
    run: str | None
    status: str
    digest: str
    summary: str


class Thread(TypedDict):
    agent: str
    thread: str
    title: str
    runs: int
    status: str
    updated_at: str


class Step(TypedDict):
    name: str
    kind: str
    title: str
    needs: list[str]
    status: str  # a run's, or `pending` or `skipped`
    run: str | None
    error: str | None
    usage: dict[str, Any] | None
    steps: "list[Step]"


class Progress(TypedDict):
    id: str
    status: str
    outcome: str | None
    is_settled: bool  # it has ended, or nothing can move without a person
    awaits: list[str]  # the ids of pending approvals, its steps' too
    steps: list[Step]


class Rejected(GraftError):
    """The host's own error, as it sent it."""

    def __init__(self, response: "httpx.Response") -> None:
        self.status = response.status_code
        pause = response.headers.get("retry-after", "")
        self.retry_after = int(pause) if pause.isdecimal() else None
        try:
            error = json.loads(response.read())["error"]
            self.kind, message = error["kind"], error["message"]
        except (ValueError, KeyError, TypeError):
            self.kind = "unknown"
            message = f"the host answered {self.status}; its log, or its proxy's, says why"
        super().__init__(message)


class Client:
    """`options` go to `httpx.Client`. Threads may share one."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        team: str | None = None,
        **options: Any,
    ) -> None:
        import httpx

        if url is None:  # the variable's token is for the variable's host only
            url, token = os.environ.get("GRAFT_URL"), token or os.environ.get("GRAFT_TOKEN")
        if not (url and url.lower().startswith(("http://", "https://"))):
            raise GraftError("give the host's URL, with http:// or https://, or set GRAFT_URL")
        headers = {"authorization": f"Bearer {clean_token(token)}"} if token else {}
        if team:
            headers["graft-team"] = quote(team)
        options.setdefault("timeout", httpx.Timeout(None, connect=CONNECT_SECONDS))
        try:
            self.url, self.http = url, httpx.Client(base_url=url, **options)
        except httpx.InvalidURL as error:
            raise GraftError(f"{url!r} is not a host's URL: {error}") from None
        self.http.headers.update(headers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    def start(
        self,
        agent: str,
        text: str = "",
        *,
        payload: Any = None,
        thread: str | None = None,
        key: str | None = None,
    ) -> Run:
        """Returns once the event is stored. A repeated `key` gives the first time's run."""
        event = json.dumps({"text": text, "payload": payload, "thread": thread})
        return self._submit(("agents", agent, "runs"), event, key)

    def start_goal(
        self, text: str, repo: str | dict[str, Any], *, key: str | None = None, **terms: Any
    ) -> Run:
        """`repo` is a URL, or `{url, ref, path}`. `terms` are the goal's other fields."""
        goal = {"text": text, "repo": {"url": repo} if isinstance(repo, str) else repo}
        given = {name: value for name, value in terms.items() if value is not None}
        return self._submit(("goals",), json.dumps(goal | given), key)

    def run(
        self,
        agent: str,
        text: str = "",
        *,
        payload: Any = None,
        thread: str | None = None,
        key: str | None = None,
        timeout: float = math.inf,
    ) -> Run:
        """`start`, and then `wait`."""
        started = self.start(agent, text, payload=payload, thread=thread, key=key)
        return self.wait(started["id"], timeout)

    def wait(self, id: str, timeout: float = math.inf) -> Run:
        """The run, once it is neither queued nor running. After a `TimeoutError` it goes on."""
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            with self._waiting_at_most(min(left, POLL_SECONDS)) as patience:
                answer = self.http.get(_url(("runs", id)), params={"wait": True}, timeout=patience)
                return cast(Run, self._parsed(answer))
        raise TimeoutError(f"{id} is still under way after {timeout:g} s")

    def follow(self, id: str, after: int = 0) -> Iterator[str | Run]:
        """Each piece of text that the run emits, `after` that many characters, and then the run."""
        with self.reaching():
            yield from self._stream(id, after)

    def progress(self, id: str) -> Progress:
        return cast(Progress, self.get("runs", id, "progress"))

    def watch(self, id: str, after: int = 0) -> Iterator[str | Progress]:
        """Like `follow`, for a goal or a workflow: its text, and its progress as that changes.

        The last item is the progress that is settled.
        """
        known, pause = None, GLANCE_SECONDS
        while not (known and known["is_settled"]):
            next_glance = time.monotonic() + pause
            for text in self._emitted(id, after, pause):
                after += len(text)
                yield text
            if (seen := self.progress(id)) == known:
                time.sleep(max(0, next_glance - time.monotonic()))
                pause = GLANCE_SECONDS if seen["steps"] else min(1.5 * pause, IDLE_SECONDS)
                continue
            if seen["is_settled"] and (rest := self.get("runs", id)["emitted"][after:]):
                yield rest
            yield (known := seen)

    def resume(self, id: str) -> None:
        """Has this host take up a run whose own host died."""
        self.post("runs", id, "resume")

    def abort(self, id: str) -> Run:
        return cast(Run, self.post("runs", id, "abort"))

    def choose(self, text: str) -> str:
        """The name of the agent that best suits the text."""
        return cast(str, self.post("agent-choices", text=text)["agent"])

    def threads(self, agent: str | None = None, prefix: str | None = None) -> Iterator[Thread]:
        return self.each("threads", agent=agent, prefix=prefix)

    def history(self, agent: str, thread: str) -> Iterator[Run]:
        """Newest first."""
        return self.each("agents", agent, "runs", thread=thread)

    def pending(self, *, agent: str | None = None, run: str | None = None) -> Iterator[Approval]:
        return self.each("approvals", agent=agent, run=run, status="pending")

    def approve(self, approval: Approval, comment: str | None = None) -> Approval:
        """It holds only for the approval as it was read. A question's answer is the comment."""
        return self._decide(approval, "approve", comment)

    def reject(self, approval: Approval, comment: str | None = None) -> Approval:
        return self._decide(approval, "reject", comment)

    def revise(self, approval: Approval, comment: str) -> Approval:
        """Sends a plan or a patch back, to be made again."""
        return self._decide(approval, "revise", comment)

    def each(self, *path: str, **query: Any) -> Iterator[Any]:
        """Every item of a list. A page is fetched when it is reached."""
        page = self.get(*path, **query)
        yield from page["items"]
        while page["next"]:
            page = self.get(*path, **query | {"before": page["next"]})
            yield from page["items"]

    def get(self, *path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self._json("GET", path, params=given)

    def post(self, *path: str, **body: Any) -> Any:
        return self._json("POST", path, content=json.dumps(body))

    def put(self, *path: str, **body: Any) -> Any:
        return self._json("PUT", path, content=json.dumps(body))

    def delete(self, *path: str) -> None:
        self._json("DELETE", path)

    def download(self, *path: str) -> bytes:
        with self.reaching():
            return _accepted(self.http.get(_url(path))).content

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns the network's errors, from any use of `http`, into `Unavailable`."""
        import httpx

        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            advice = ". If it has an authority of its own: graft login URL --ca-file FILE"
            said = f"{error}{advice if 'CERTIFICATE_VERIFY' in str(error) else ''}"
            raise Unavailable("host", f"cannot reach the host at {self.url}: {said}") from None
        except httpx.TransportError as error:
            raise Unavailable("host", f"lost the host at {self.url}: {error}") from None

    def _submit(self, path: tuple[str, ...], body: str, key: str | None) -> Run:
        headers = {"idempotency-key": quote(key, safe="/:")} if key else {}
        return cast(Run, self._json("POST", path, content=body, headers=headers))

    def _stream(self, id: str, after: int, **options: Any) -> Iterator[str | Run]:
        url = _url(("runs", id, "events"))
        with self.http.stream("GET", url, params={"after": after}, **options) as response:
            for item in _events(_accepted(response)):
                yield item
                if not isinstance(item, str):
                    return
        why = f"the host stopped before {id} ended; the run goes on when it is back"
        raise Unavailable("host", why)

    def _emitted(self, id: str, after: int, seconds: float) -> Iterator[str]:
        """For about so long, or until the run stops."""
        deadline = time.monotonic() + seconds
        with self._waiting_at_most(seconds) as patience:
            for item in self._stream(id, after, timeout=patience):
                if isinstance(item, str):
                    yield item
                if time.monotonic() > deadline:
                    return

    @contextmanager
    def _waiting_at_most(self, seconds: float) -> "Iterator[httpx.Timeout]":
        """A request that is given this timeout ends the block quietly when it passes."""
        import httpx

        with self.reaching(), suppress(httpx.ReadTimeout):
            yield httpx.Timeout(CONNECT_SECONDS, read=seconds)

    def _decide(self, approval: Approval, verdict: str, comment: str | None) -> Approval:
        id, digest = approval["id"], approval["digest"]
        return cast(Approval, self.post("approvals", id, verdict, digest=digest, comment=comment))

    def _json(self, method: str, path: tuple[str, ...], **options: Any) -> Any:
        with self.reaching():
            return self._parsed(self.http.request(method, _url(path), **options))

    def _parsed(self, response: "httpx.Response") -> Any:
        try:
            return response.json() if _accepted(response).content else None
        except ValueError:
            raise Unavailable("host", f"what answers at {self.url} is not Graft") from None


def _accepted(response: "httpx.Response") -> "httpx.Response":
    if not response.is_success:
        raise Rejected(response)
    return response


def _events(response: "httpx.Response") -> Iterator[Any]:
    # Not `iter_lines`, which also splits at separators that JSON leaves in its strings.
    unfinished = bytearray()
    for chunk in response.iter_bytes():
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            yield from (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))


def _url(path: tuple[str, ...]) -> str:
    if not all(path):
        raise GraftError("a name or id is empty")
    return "/api/" + "/".join(
        quote(part, safe="", errors="replace").replace(".", "%2E") for part in path
    )
