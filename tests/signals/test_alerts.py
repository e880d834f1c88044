"""From the outbox to real servers, with no host around it."""

import asyncio
import base64
import json
import os
import shutil
from contextlib import closing
from datetime import timedelta

import pytest
import trustme
from sqlmodel import select, update

from grafthost.common.formats import validate
from grafthost.errors import GraftError
from grafthost.ledger.database import Ledger, add
from grafthost.ledger.tables import Agent, Alert, now
from grafthost.secrets import Secrets
from grafthost.settings import Settings
from grafthost.signals import courier, webhooks
from grafthost.signals.alerts import raise_alert
from grafthost.signals.courier import Courier
from tests.support.outside import Service
from tests.support.receivers import SMTP_PASSWORD, MailServer

KEY = "whsec_" + base64.b64encode(b"a key that signs the alerts").decode()


class Office:
    """A ledger, whose alerts are sent by couriers that start afresh each time."""

    def __init__(self, ledger):
        self.ledger, self.settings = ledger, {}

    def write(self, change, *arguments, **options):
        return asyncio.run(self.ledger.write(change, *arguments, **options))

    def store(self, name, value, team="default"):
        asyncio.run(Secrets(self.ledger, Settings()).put(team, name, value))

    def alert(self, message="it broke", *, team="default", own=None):
        name = f"agent-{os.urandom(4).hex()}"
        self.write(add, Agent(name=name, team=team, url="/", policy={"alerts": own or {}}))
        self.write(raise_alert, "parked", team=team, agent=name, message=message, key="k")
        return self.send()[-1]

    def send(self, hosts=1):
        async def deliver():
            settings = validate(Settings, self.settings, "settings")
            one = Courier(self.ledger, Secrets(self.ledger, settings), settings)
            await one.send_due()
            await one.close(30)

        async def together():
            await asyncio.gather(*(deliver() for _ in range(hosts)))
            return await self.ledger.read(
                lambda session: session.exec(select(Alert).order_by(Alert.id)).all()
            )

        return asyncio.run(together())

    def send_later(self):
        due = update(Alert).where(Alert.due_at.is_not(None)).values(due_at=now())
        self.write(lambda session: session.exec(due))
        return self.send()[-1]


@pytest.fixture(scope="module")
def blank_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("blank")
    Ledger(home, None).close()
    return home


@pytest.fixture
def office(blank_home, tmp_path):
    with closing(Ledger(shutil.copytree(blank_home, tmp_path / "home"), None)) as ledger:
        yield Office(ledger)


@pytest.fixture
def receiver():
    with Service() as service:
        yield service


@pytest.fixture
def authority(tmp_path, monkeypatch):
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return made


def test_the_signature_is_the_one_that_standard_webhooks_publishes():
    signed = webhooks.signature(
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        1614265330,
        b'{"test": 2432232314}',
    )
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_alert_with_nowhere_to_go_is_only_kept(office):
    alert = office.alert()
    assert (alert.status, alert.due_at, alert.reached) == ("unsent", None, [])


def test_a_muted_kind_is_only_kept(office, receiver):
    office.settings = {"policy": {"alerts": {"webhook": receiver.url}}}
    assert office.alert(own={"mute": ["parked"]}).status == "unsent"
    assert office.alert(own={"mute": ["budget"]}).status == "sent"
    assert len(receiver.received) == 1


def test_a_webhook_is_signed_and_its_text_stays_text(office, authority):
    office.store("SIGNING", KEY)
    office.store("API", "a-stored-api-key")
    with Service(authority) as receiver:
        office.settings = {
            "policy": {"alerts": {"webhook": f"{receiver.url}/hook", "signing_secret": "SIGNING"}}
        }
        alert = office.alert("a-stored-api-key ``` <!channel> <https://a.example|b> \x1b[2J&")
    ((_, path, headers, body),) = receiver.received
    assert (alert.status, path, headers["webhook-id"]) == ("sent", "/hook", alert.id)
    assert headers["webhook-signature"] == webhooks.signature(
        KEY, alert.id, int(headers["webhook-timestamp"]), body.encode()
    )
    sent = json.loads(body)
    assert (sent["type"], sent["data"]["agent"]) == ("graft.parked", alert.agent)
    assert sent["text"].splitlines()[1:4] == [
        "```",
        r"[secret] ''' &lt;!channel&gt; &lt;https://a.example|b&gt; \x1b[2J&amp;",
        "```",
    ]
    assert "a-stored-api-key" not in body + alert.message


@pytest.mark.filterwarnings("ignore:Session.login_data")  # aiosmtpd warns of its own code
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_goes_over_tls_and_its_text_stays_in_its_body(office, authority, security):
    message = f"Grüße\r\nBcc: other@example.org\r\n.\r\n<b>{SMTP_PASSWORD}</b>"
    with MailServer(authority, security) as server:
        office.settings = {"smtp": server.settings}
        alert = office.alert(message, own={"email": ["owner@example.org"]})
        office.settings = {"smtp": server.settings | {"password": "not-the-password"}}
        assert "535" in office.alert(own={"email": ["owner@example.org"]}).error
    ((recipients, mail),) = server.received
    assert (recipients, mail["bcc"]) == (["owner@example.org"], None)
    assert mail["subject"] == f"[Graft] {alert.agent} has a parked event"
    assert mail.get_content_type() == "text/plain"
    said = mail.get_content().splitlines()[:4]
    assert said == ["Grüße", "Bcc: other@example.org", ".", "<b>[secret]</b>"]


def test_only_what_failed_is_tried_again_later_and_after_a_restart(office, receiver):
    receiver.script = lambda request: (503, {})
    with MailServer() as server:
        server.refuses = {"b@example.org"}
        policy = {"webhook": f"{receiver.url}/T0/B0", "email": ["a@example.org", "b@example.org"]}
        office.settings = {"smtp": server.settings, "policy": {"alerts": policy}}
        alert = office.alert()
        assert (alert.status, alert.reached) == ("due", ["a@example.org"])
        assert alert.error.endswith("webhook: 127.0.0.1 answered 503")
        waits = [office.send_later().due_at - now() for _ in range(2)]
        assert waits[0] < timedelta(seconds=30) < waits[1]
        assert office.send()[0].attempts == 3  # it is not yet time
        receiver.script, server.refuses = lambda request: (200, {}), set()
        assert office.send_later().status == "sent"
    assert [to for to, _ in server.received] == [["a@example.org"], ["b@example.org"]]
    assert [each.headers["webhook-id"] for each in receiver.received] == [alert.id] * 4


def test_it_gives_up_in_the_end_and_says_why(office):
    office.alert(own={"email": ["a@example.org"], "webhook": "NOT_STORED"})
    for _ in courier.RETRY_SECONDS:
        alert = office.send_later()
    assert (alert.status, alert.due_at) == ("failed", None)
    assert "`smtp.host`" in alert.error
    assert "graft secret set NOT_STORED" in alert.error


def test_only_the_operator_can_aim_a_webhook_at_a_private_address(office, receiver):
    office.store("HOOK", receiver.url, team="sales")
    office.settings = {"teams": {"sales": {"policy": {"alerts": {"webhook": "HOOK"}}}}}
    by_name = receiver.url.replace("127.0.0.1", "localhost")
    for own in ({"webhook": receiver.url}, {"webhook": by_name}, {"webhook": "HOOK"}, {}):
        assert "is not public" in office.alert(team="sales", own=own).error
    assert receiver.received == []

    office.settings["alerts"] = {"private_hosts": [receiver.url.removeprefix("http://")]}
    assert office.alert(team="sales").status == "sent"
    with Service() as other:
        assert "is not public" in office.alert(own={"webhook": other.url}).error
        receiver.script = lambda request: (307, {"location": other.url})
        assert "answered 307" in office.alert(team="sales").error
        assert other.received == []


def test_a_team_cannot_use_the_secrets_of_another(office, receiver):
    office.store("SIGNING", KEY)
    office.settings = {
        "alerts": {"private_hosts": [receiver.url.removeprefix("http://")]},
        "policy": {"alerts": {"webhook": receiver.url}},
    }
    own = {"signing_secret": "SIGNING"}
    assert office.alert(team="sales", own=own).status == "sent"
    assert "webhook-signature" not in receiver.received[0].headers
    refused = office.alert(team="sales", own=own | {"webhook": receiver.url})
    assert "the team sales has no secret SIGNING" in refused.error


def test_many_hosts_and_events_tell_of_one_cause_once(tmp_path, receiver, postgres_url):
    async def raise_often(ledger):
        options = {"team": "default", "message": "it broke"}
        await asyncio.gather(
            *(ledger.write(raise_alert, "parked", key=str(n % 3), **options) for n in range(30))
        )

    with closing(Ledger(tmp_path, postgres_url)) as ledger:
        office = Office(ledger)
        office.settings = {"policy": {"alerts": {"webhook": receiver.url}}}
        asyncio.run(raise_often(ledger))
        assert [each.status for each in office.send(hosts=4)] == ["sent"] * 3
    assert len(receiver.received) == 3


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"policy": {"alerts": {"email": ["a@example.org\nBcc: b@example.org"]}}}, "plain address"),
        ({"policy": {"alerts": {"webhook": "ftp://example.org"}}}, "http or https"),
        ({"policy": {"alerts": {"signing_secret": "whsec_abcd"}}}, "name of a secret"),
        ({"policy": {"alerts": {"emails": []}}}, "did you mean 'email'"),
        ({"policy": {"alerts": {"mute": ["budgets"]}}}, "did you mean 'budget'"),
        ({"smtp": {"host": "localhost"}}, "`sender`"),
        ({"traces": {"endpoint": "tempo:4318"}}, "http or https"),
    ],
)
def test_a_bad_setting_is_explained(given, advice):
    with pytest.raises(GraftError, match=advice):
        validate(Settings, given, "settings")
