"""Takes alerts from the outbox to their owners. Every host may do so at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from sqlmodel import Session, col, delete, select

from grafthost.common.concurrency import Background
from grafthost.errors import GraftError
from grafthost.ledger import audit
from grafthost.ledger.database import Ledger, add, get
from grafthost.ledger.tables import DEFAULT_TEAM, Agent, now
from grafthost.ledger.tables.signals import Alert, AlertStatus
from grafthost.secrets import Secrets
from grafthost.settings import Settings
from grafthost.settings.policy import Team
from grafthost.settings.signals import AlertPolicy, is_web_url
from grafthost.signals import logs, mail, webhooks
from grafthost.signals.notices import Notice

AT_ONCE = 8
RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 21_600, 43_200)
CLAIM = timedelta(minutes=2)  # after which a host is taken to have died while sending
KEPT = timedelta(days=90)
Sending = Callable[[Notice], Awaitable[None]]
log = logging.getLogger(__name__)


class Courier:
    def __init__(self, ledger: Ledger, secrets: Secrets, settings: Settings) -> None:
        self._ledger = ledger
        self._secrets = secrets
        self._settings = settings
        self._free = AT_ONCE
        self._background = Background()
        self._mailers = ThreadPoolExecutor(AT_ONCE)  # a slow server must not hold the ledger's

    async def send_due(self) -> None:
        if self._free and await self._ledger.look_up(_is_any_due):
            for alert in await self._ledger.write(_claim, self._free):
                self._free -= 1
                self._background.start(self._deliver(alert)).add_done_callback(self._release)

    async def try_out(self, agent: Agent, by: str) -> Alert:
        """Send one that only shows whether alerts arrive, and say how the first attempt went."""
        return await self._deliver(await self._ledger.write(_claim_test, agent, by))

    async def close(self, grace: float) -> None:
        await self._background.finish(grace)
        self._mailers.shutdown(wait=False, cancel_futures=True)

    def _release(self, _: object) -> None:
        self._free += 1

    async def _deliver(self, alert: Alert) -> Alert:
        await self._secrets.refresh()  # another host may have stored one just now
        notice = Notice(alert, self._secrets.redact(alert.message, alert.team))
        errors: list[str] = []

        async def reach(name: str, send: Sending) -> None:
            try:
                await send(notice)
                alert.reached = [*alert.reached, name]
            except GraftError as error:
                errors.append(self._secrets.redact(f"{name}: {error}"))
            except Exception:  # or those that it did reach would get it again and again
                log.exception("the alert %s met a fault in the host", alert.id)
                errors.append(f"{name}: a fault in the host, whose log says more")

        channels = await self._channels(alert)
        await asyncio.gather(
            *(reach(name, send) for name, send in channels.items() if name not in alert.reached)
        )
        settled = await self._ledger.write(
            _settle, alert, notice.message, "; ".join(sorted(errors))
        )
        with logs.about(alert.team, alert.agent, alert.run_id):
            for error in errors:
                log.warning("the alert %s did not reach %s", alert.id, error)
        return settled

    async def _channels(self, alert: Alert) -> dict[str, Sending]:
        own = await self._ledger.read(_own_policy, alert)
        policy = self._settings.policy_for(alert.team, {"alerts": own}).alerts
        if alert.kind in policy.mute:
            return {}
        channels: dict[str, Sending] = {each: partial(self._mail, each) for each in policy.email}
        if policy.webhook:
            channels["webhook"] = partial(self._post, policy, "webhook" in own)
        return channels

    async def _mail(self, recipient: str, notice: Notice) -> None:
        await asyncio.get_running_loop().run_in_executor(
            self._mailers, mail.send, notice, recipient, self._settings.smtp
        )

    async def _post(self, policy: AlertPolicy, is_the_agents: bool, notice: Notice) -> None:
        team, url = notice.alert.team, policy.webhook
        theirs = self._settings.teams.get(team, Team()).policy.alerts
        if not (is_the_agents or "webhook" in theirs.model_fields_set):
            # The host's own webhook uses the default team's secrets, and no other team's names.
            team, policy = DEFAULT_TEAM, self._settings.policy.alerts
        # A team's admin can change an agent's policy and a secret's value, but not the settings.
        is_the_operators = is_web_url(url) and not is_the_agents
        if not is_web_url(url) and not is_web_url(url := await self._secret(team, url)):
            raise GraftError(f"the secret {policy.webhook} must hold an http or https URL")
        secret = policy.signing_secret and await self._secret(team, policy.signing_secret)
        private_hosts = None if is_the_operators else self._settings.alerts.private_hosts
        await webhooks.post(notice.alert.id, notice.as_json(), url, secret, private_hosts)

    async def _secret(self, team: str, name: str) -> str:
        if value := await self._secrets.value(team, name):
            return value
        raise GraftError(f"the team {team} has no secret {name}: graft secret set {name}")


def forget_old(session: Session) -> None:
    session.exec(delete(Alert).where(col(Alert.created_at) < now() - KEPT))


def _is_any_due(session: Session) -> bool:
    return bool(session.exec(select(Alert.id).where(col(Alert.due_at) <= now()).limit(1)).first())


def _claim(session: Session, limit: int) -> list[Alert]:
    due = select(Alert).where(col(Alert.due_at) <= now()).order_by(col(Alert.due_at)).limit(limit)
    claimed = list(session.exec(due.with_for_update(skip_locked=True)))
    for alert in claimed:
        alert.due_at, alert.attempts = now() + CLAIM, alert.attempts + 1
    return claimed


def _claim_test(session: Session, agent: Agent, by: str) -> Alert:
    audit.record(session, "alert.test", agent.name, team=agent.team)
    alert = Alert(
        kind="test",
        team=agent.team,
        agent=agent.name,
        message=f"{by} asked for this alert. Nothing is wrong.",
        cause=uuid4().hex,
        due_at=now() + CLAIM,
        attempts=1,
    )
    return add(session, alert)


def _own_policy(session: Session, alert: Alert) -> dict[str, Any]:
    query = select(Agent.policy).where(Agent.team == alert.team, Agent.name == alert.agent)
    return dict((session.exec(query).first() or {}).get("alerts", {}))


def _settle(session: Session, tried: Alert, message: str, error: str) -> Alert:
    alert = get(session, Alert, tried.id, lock=True)
    if alert.attempts != tried.attempts:
        return alert  # this host was so slow that another has taken over
    alert.message, alert.reached, alert.error = message, tried.reached, error or None
    alert.due_at = None
    if not error:
        alert.status = AlertStatus.SENT if alert.reached else AlertStatus.UNSENT
    elif alert.attempts > len(RETRY_SECONDS):
        alert.status = AlertStatus.FAILED
    else:
        alert.due_at = now() + timedelta(seconds=RETRY_SECONDS[alert.attempts - 1])
    return alert
