"""The values that stand behind an agent's placeholders."""

from collections.abc import Awaitable, Callable
from functools import partial

from sqlmodel import Session, update

from grafthost.common.concurrency import Shared
from grafthost.common.outages import insist
from grafthost.door.oauth import Credential, Issued, Rejected, is_credential
from grafthost.errors import Unavailable
from grafthost.ledger.database import Ledger
from grafthost.ledger.leases import lease
from grafthost.ledger.tables import Agent, OAuthTokens, now
from grafthost.secrets import Secrets
from grafthost.signals.alerts import raise_alert

Exchange = Callable[[Agent, Credential, str | None], Awaitable[Issued]]


class Credentials:
    def __init__(self, ledger: Ledger, secrets: Secrets, exchange: Exchange) -> None:
        self._ledger = ledger
        self._secrets = secrets
        self._exchange = exchange
        self._refreshes: Shared[str] = Shared()

    async def value(self, agent: Agent, name: str) -> str | None:
        """The secret, or for an OAuth credential an access token that is good."""
        stored = await self._secrets.value(agent.team, name)
        if stored is None or not is_credential(stored):
            return stored
        try:
            credential = Credential.of(stored)
            self._remember(agent.team, credential.client_secret, credential.refresh_token)
            tokens = await self._tokens(agent.team, name, credential)
            return self._if_good(tokens) or await self._refreshes.join(
                (agent.team, name, credential.source),
                partial(self._refresh, agent, name, credential),
            )
        except Rejected as error:
            message = await self.report(agent, name, str(error))
            raise Unavailable("credential", message) from None

    async def real(self, agent: Agent) -> dict[str, str]:
        """The secrets that its sandbox holds."""
        granted = agent.grants.get("secrets", {})
        held = {
            name: value
            for name in granted
            if granted[name].get("real") and (value := await self._secrets.value(agent.team, name))
        }
        if name := next((name for name in held if is_credential(held[name])), None):
            problem = f"{name} is an OAuth credential, which no agent may hold"
            raise Unavailable("credential", f"{problem}: grant it again without --real")
        return held

    async def discard(self, agent: Agent, name: str, value: str) -> bool:
        """Stop using an access token that a server has refused. False if it is not one."""
        tokens = await self._ledger.look_up(_find, agent.team, name)
        if tokens and self._ledger.vault.open(tokens.sealed_access) == value:
            await self._ledger.write(_expire, tokens)
        return is_credential(await self._secrets.value(agent.team, name) or "")

    async def report(self, agent: Agent, name: str, why: str) -> str:
        message = f"the secret {name} was rejected: {why}. To replace it: graft secret set {name}"
        await self._ledger.write(
            raise_alert,
            "credential",
            team=agent.team,
            agent=agent.name,
            message=message,
            key=f"{name} {now().date()}",
        )
        return message

    async def _refresh(self, agent: Agent, name: str, credential: Credential) -> str:
        """One host at a time: a server that rotates may revoke all if a token is used twice."""
        team, vault = agent.team, self._ledger.vault
        async with lease(self._ledger, f"oauth {team} {name}"):
            tokens = await self._tokens(team, name, credential)
            if refreshed_meanwhile := self._if_good(tokens):
                return refreshed_meanwhile
            rotated = tokens and tokens.sealed_refresh and vault.open(tokens.sealed_refresh)
            began = now()
            issued = await self._exchange(agent, credential, rotated or credential.refresh_token)
            self._remember(team, issued.access_token, issued.refresh_token)
            rotated = credential.refresh_token and (issued.refresh_token or rotated)
            renewed = OAuthTokens(
                team=team,
                name=name,
                source=credential.source,
                sealed_access=vault.seal(issued.access_token),
                sealed_refresh=vault.seal(rotated) if rotated else None,
                good_until=began + issued.lifetime,
            )
            await insist(lambda: self._ledger.write(Session.merge, renewed))
            return issued.access_token

    async def _tokens(self, team: str, name: str, credential: Credential) -> OAuthTokens | None:
        tokens = await self._ledger.look_up(_find, team, name)
        return tokens if tokens and tokens.source == credential.source else None

    def _if_good(self, tokens: OAuthTokens | None) -> str | None:
        if tokens is None or tokens.good_until <= now():
            return None
        token = self._ledger.vault.open(tokens.sealed_access)
        self._remember(tokens.team, token)  # another host may have got it
        return token

    def _remember(self, team: str, *values: str | None) -> None:
        for value in filter(None, values):
            self._secrets.remember(value, team)


def _find(session: Session, team: str, name: str) -> OAuthTokens | None:
    return session.get(OAuthTokens, (team, name))


def _expire(session: Session, tokens: OAuthTokens) -> None:
    unchanged = tokens.model_dump(include={"team", "name", "sealed_access"})
    session.exec(update(OAuthTokens).filter_by(**unchanged).values(good_until=now()))
