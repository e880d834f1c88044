"""Sends what an agent may send, with the secrets that it may not hold."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2

from grafthost import grants
from grafthost.common.concurrency import Background
from grafthost.door import mcp
from grafthost.door.credentials import Credentials
from grafthost.door.messages import HttpRequest, HttpResponse, McpRequest, Outgoing
from grafthost.door.oauth import Credential, Issued
from grafthost.door.transport import NoAnswer, Route, Secret, trust
from grafthost.errors import GraftError, Refused, Unavailable
from grafthost.grants import Grants, HostGrant, TunnelGrant
from grafthost.grants.origins import Origin
from grafthost.ledger import leases
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Call, Effect
from grafthost.secrets import Secrets

MAX_POOLS = 64
SECONDS = 120
MAX_RESPONSE_MB = 32
Step = Callable[[], Awaitable[None]]


class Outside:
    def __init__(self, ledger: Ledger, secrets: Secrets) -> None:
        self.credentials = Credentials(ledger, secrets, self._exchange)
        self._ledger = ledger
        self._redact = secrets.redact
        # One pool for each name: two names may share an address, and not a certificate.
        self._pools: dict[Origin, httpx2.AsyncHTTPTransport] = {}
        self._closing = Background()

    async def permit(self, agent_id: str, origin: Origin) -> tuple[Agent, HostGrant]:
        """Read afresh each time, so that a revocation holds in runs that are under way."""
        agent = await self._ledger.look_up(get, Agent, agent_id)
        if grant := Grants.model_validate(agent.grants).for_host(origin):
            return agent, grant
        line = grants.command(agent.name, "--host", str(origin))
        raise Refused(f"{agent.name} may not reach {origin}. To allow it: {line}")

    async def permit_tunnel(self, agent_id: str, name: str) -> tuple[Agent, TunnelGrant]:
        agent = await self._ledger.look_up(get, Agent, agent_id)
        if grant := Grants.model_validate(agent.grants).tunnels.get(name):
            return agent, grant
        raise Refused(f"the tunnel {name} is no longer granted to {agent.name}")

    async def read(self, agent_id: str, request: Outgoing) -> Any:
        return await self._send(agent_id, request, None)

    async def write(self, agent_id: str, call: Call, prepare: Step) -> None:
        """`prepare` journals the call, at the last moment. It stays prepared if no answer comes."""
        shape = McpRequest if call.kind == McpRequest.kind else HttpRequest
        request = shape.model_validate(call.request)
        try:
            call.response = await self._send(agent_id, request, partial(in_time, prepare))
        except GraftError as error:
            if not isinstance(error, NoAnswer):
                call.effect = None
            raise
        call.effect = Effect.COMMITTED

    async def close(self) -> None:
        await self._closing.finish()
        for pool in self._pools.values():
            await pool.aclose()

    async def _send(
        self, agent_id: str, request: Outgoing, prepare: Step | None, *, is_retry: bool = False
    ) -> Any:
        """A read whose access token is refused is made once more, with a new one."""
        agent, _ = await self.permit(agent_id, request.origin)
        route = self._route(agent, request.origin, await self._secrets(agent, request.origin))
        answer = failure = None
        try:
            async with _client(route) as client:
                if isinstance(request, McpRequest):
                    found = await mcp.exchange(client, request, prepare)
                    answer = json.loads(route.conceal(json.dumps(found)))
                else:
                    route.before_sending = prepare
                    answer = (await _http(client, route, request)).model_dump(mode="json")
        except Unavailable as error:
            failure = type(error)(error.kind, self._redact(route.conceal(str(error)), agent.team))
        renewable = [
            await self.credentials.discard(agent, name, route.secrets[name].value)
            for name in route.rejected
        ]
        if any(renewable) and not (prepare or is_retry):
            return await self._send(agent_id, request, None, is_retry=True)
        for name in route.rejected:
            await self.credentials.report(agent, name, f"{route.origin} answered 401")
        if failure:
            raise failure
        return self._redact(answer, agent.team)  # it may show secrets that were not for it

    async def _secrets(self, agent: Agent, origin: Origin) -> dict[str, Secret]:
        return {
            name: Secret(grants.placeholder(agent.id, name), value, tuple(each.also_in))
            for name, each in Grants.model_validate(agent.grants).secrets_for(origin).items()
            if (value := await self.credentials.value(agent, name))
        }

    def _route(self, agent: Agent, origin: Origin, secrets: dict[str, Secret]) -> Route:
        grant = Grants.model_validate(agent.grants).for_host(origin)
        may_be_private = grant is not None and origin.may_be_private(grant.private)
        remedy = grants.command(agent.name, "--host", str(origin), "--private")
        return Route(remedy, origin, may_be_private, secrets, self._pool(origin))

    def _pool(self, origin: Origin) -> httpx2.AsyncHTTPTransport:
        pool = self._pools.pop(origin, None) or httpx2.AsyncHTTPTransport(verify=trust())
        self._pools[origin] = pool
        if len(self._pools) > MAX_POOLS:
            self._closing.start(_close_once_unused(self._pools.pop(next(iter(self._pools)))))
        return pool

    async def _exchange(self, agent: Agent, credential: Credential, token: str | None) -> Issued:
        """A token server needs no grant if its address is public."""
        route = self._route(agent, Origin.of(credential.token_url), {})
        try:
            async with _client(route) as client:
                return await credential.exchange(client, token)
        except NoAnswer as error:  # but the request that needs the token was never sent
            raise Unavailable("credential", str(error)) from None


async def in_time(prepare: Step) -> None:
    """A host that was frozen just then may have been replaced, and must not send when it wakes."""
    began = time.time()  # which also counts the time that a machine was suspended
    await prepare()
    if time.time() - began > leases.SECONDS:
        raise Unavailable("network", "the host stalled, so it sent nothing")


@asynccontextmanager
async def _client(route: Route) -> AsyncIterator[httpx2.AsyncClient]:
    try:
        async with (
            asyncio.timeout(SECONDS),
            httpx2.AsyncClient(transport=route, timeout=None, trust_env=False) as client,
        ):
            yield client
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, TimeoutError) as error:
        said = str(error) or type(error).__name__
        if route.has_sent:
            raise NoAnswer("network", f"{route.origin} did not answer: {said}") from None
        raise Unavailable("network", f"cannot reach {route.origin}: {said}") from None


async def _http(client: httpx2.AsyncClient, route: Route, request: HttpRequest) -> HttpResponse:
    async with client.stream(
        request.method, request.url, headers=request.headers, content=request.content
    ) as response:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_RESPONSE_MB << 20:
                raise NoAnswer(
                    "network",
                    f"{request.origin} sent more than the limit of {MAX_RESPONSE_MB} MB",
                )
    headers = [
        (name, route.conceal(value))
        for name, value in response.headers.multi_items()
        if name != "content-encoding"
    ]
    concealed = route.conceal(content.decode("latin-1")).encode("latin-1")
    answer = HttpResponse.carrying(concealed, headers, status=response.status_code)
    if request.method == "HEAD":  # its length is its answer
        answer.headers += [each for each in headers if each[0] == "content-length"]
    return answer


async def _close_once_unused(pool: httpx2.AsyncHTTPTransport) -> None:
    async with pool:
        await asyncio.sleep(SECONDS)
