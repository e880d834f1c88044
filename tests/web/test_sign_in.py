import asyncio
import hashlib
import re
import ssl
from contextlib import closing
from datetime import timedelta

import httpx
import pytest

from grafthost.cli import sign_in as terminal
from grafthost.common.formats import validate
from grafthost.errors import GraftError
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import now
from grafthost.settings import Settings
from grafthost.settings.access import Oidc
from grafthost.sign_in.admission import admit
from grafthost.sign_in.desk import Desk
from tests.support import oidc, services
from tests.support.forges import Gitea
from tests.support.host import Graft, message

PUBLIC = "https://graft.example.org"
ADA = {"email": "Ada@example.org", "email_verified": True}
RULES = [
    {"claim": "groups", "value": "ops", "role": "admin"},
    {"claim": "realm.roles", "value": "red", "role": "reviewer", "team": "red"},
    {"claim": "email", "value": "@example.org", "role": "viewer", "team": "blue"},
]
CLIENT = {"client_id": oidc.CLIENT, "client_secret": "os.environ/OIDC_SECRET"}
CHALLENGE = hashlib.sha256(b"secret").hexdigest()


@pytest.fixture(scope="module")
def issuer():
    with oidc.Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with closing(Ledger(tmp_path_factory.mktemp("sign-in"), None)) as ledger:
        yield ledger


@pytest.fixture
def desk(issuer, ledger, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", oidc.SECRET)
    issuer.userinfo = {}
    return Desk(
        Settings(public_url=PUBLIC, oidc={"issuer": issuer.url, "admit": RULES, **CLIENT}), ledger
    )


def come_back(desk, issuer, claims, **signing):
    back = issuer.sign_in(asyncio.run(desk.begin(CHALLENGE, None)), claims, **signing)
    return asyncio.run(desk.receive(back["state"], back["code"]))


def test_a_terminal_signs_in_through_gitea(tmp_path, monkeypatch, capsys):
    services.need("gitea")
    with Gitea.serving(tmp_path) as gitea:
        gitea.api("orgs", username="acme")
        client = gitea.api(
            "user/applications/oauth2",
            name="Graft",
            confidential_client=True,
            redirect_uris=[f"{PUBLIC}/auth/callback"],
        )
        monkeypatch.setenv("OIDC_SECRET", client["client_secret"])
        monkeypatch.setenv("SSL_CERT_FILE", str(gitea.certificate))
        settings = CLIENT | {
            "issuer": gitea.url,
            "client_id": client["client_id"],
            "scopes": ["email", "groups"],
            "admit": [
                {"claim": "groups", "value": "acme:owners", "role": "reviewer", "team": "acme"}
            ],
        }
        trust = ssl.create_default_context(cafile=gitea.certificate)
        with (
            Graft(tmp_path, public_url=PUBLIC, oidc=settings) as graft,
            graft.client(None) as anyone,
            httpx.Client(base_url=gitea.url, verify=trust, trust_env=False, timeout=60) as browser,
        ):

            def submit(page, action, **typed):
                hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
                return browser.post(action, data=dict(hidden) | typed)

            def use_the_browser(*_, **__):
                url = re.search(r"https://\S+", capsys.readouterr().err)[0]
                submit(
                    browser.get("/user/login"),
                    "/user/login",
                    user_name=gitea.USER,
                    password=gitea.PASSWORD,
                )
                back = submit(browser.get(url), "/login/oauth/grant", granted="true").headers[
                    "location"
                ]
                page = anyone.get(back.removeprefix(PUBLIC))
                assert "You are ada@example.org" in page.text
                assert anyone.get(back.removeprefix(PUBLIC)).is_error
                return page.text.split("\n\n")[1]

            monkeypatch.setattr(terminal, "prompt", use_the_browser)
            with graft.client(terminal.sign_in(anyone)["token"]) as ada:
                me, (act,) = ada.get("/api/me").json(), ada.get("/api/audit").json()["items"]
            assert (me["name"], me["role"], me["team"]) == ("ada@example.org", "reviewer", "acme")
            assert (act["actor"], act["action"]) == ("ada@example.org", "token.sign_in")


def test_a_host_without_a_provider_says_so(bare_graft):
    answer = bare_graft.api.post("/auth/sign-ins", json={"challenge": CHALLENGE})
    assert (answer.status_code, "ask its operator" in message(answer)) == (404, True)
    assert bare_graft.api.get("/auth/callback?state=%C3%A9&code=c").status_code == 401


def test_a_code_gives_one_token_to_the_client_that_began(desk, issuer):
    _, code = come_back(desk, issuer, ADA)
    with pytest.raises(GraftError, match="wrong, used or too old"):
        asyncio.run(desk.collect("another's secret", code))
    token, _ = asyncio.run(desk.collect("secret", code))
    assert timedelta(hours=7.9) < token.expires_at - now() <= timedelta(hours=8)
    with pytest.raises(GraftError, match="wrong, used or too old"):
        asyncio.run(desk.collect("secret", code))


def test_a_providers_code_serves_only_the_sign_in_that_it_came_from(desk, issuer):
    one, other = (issuer.sign_in(asyncio.run(desk.begin(CHALLENGE, None)), ADA) for _ in "12")
    with pytest.raises(GraftError, match="invalid_grant"):
        asyncio.run(desk.receive(one["state"], other["code"]))
    with pytest.raises(GraftError, match="did not begin here"):
        asyncio.run(desk.receive(one["state"][:-8], one["code"]))


@pytest.mark.parametrize(
    ("claims", "signing", "cause"),
    [
        ({"nonce": "another"}, {}, "another sign-in"),
        ({"nonce": None}, {}, "nonce"),
        ({"aud": "another"}, {}, "Audience"),
        ({"aud": ["graft", "another"], "azp": "another"}, {}, "another client"),
        ({"iss": "https://another.example.org"}, {}, "issuer"),
        ({"exp": 1}, {}, "expired"),
        ({}, {"key": oidc.new_key()}, "Signature verification failed"),
        ({}, {"algorithm": "none"}, "not signed with a public key"),
        ({}, {"algorithm": "HS256", "key": oidc.SECRET}, "not signed with a public key"),
    ],
)
def test_an_id_token_is_checked(desk, issuer, claims, signing, cause):
    with pytest.raises(GraftError, match=cause):
        come_back(desk, issuer, ADA | claims, **signing)


def test_claims_that_the_id_token_lacks_come_from_userinfo(desk, issuer):
    issuer.userinfo = ADA | {"groups": ["ops"]}
    assert come_back(desk, issuer, {})[0].role == "admin"
    issuer.userinfo["sub"] = "2"
    with pytest.raises(GraftError, match="another person"):
        come_back(desk, issuer, {})


@pytest.mark.parametrize(
    ("claims", "team", "outcome"),
    [
        ({}, None, ("viewer", "blue")),
        ({"groups": ["dev", "ops"]}, None, ("admin", None)),
        ({"groups": ["ops"]}, "red", ("admin", "red")),
        ({"groups": "devops"}, None, ("viewer", "blue")),
        ({"realm": {"roles": ["red"]}}, None, ("reviewer", "red")),
        ({"realm": {"roles": ["red"]}}, "blue", ("viewer", "blue")),
        ({}, "red", "no `oidc.admit` rule"),
        ({"email": "ada@not-example.org"}, None, "no `oidc.admit` rule"),
        ({"email": "@example.org@another.org"}, None, "no `oidc.admit` rule"),
        ({"email_verified": False, "groups": ["ops"]}, None, "no verified email"),
    ],
)
def test_the_first_rule_that_fits_gives_the_role_and_team(claims, team, outcome):
    settings = Oidc(issuer=PUBLIC, admit=RULES, **CLIENT)
    if isinstance(outcome, str):
        with pytest.raises(GraftError, match=outcome):
            admit(settings, ADA | claims, team)
    else:
        assert admit(settings, ADA | claims, team) == ("ada@example.org", *outcome)


def test_nobody_is_let_in_by_default():
    with pytest.raises(GraftError, match="rule lets"):
        admit(Oidc(issuer=PUBLIC, **CLIENT), ADA, None)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"issuer": "http://id.example.org"}, "https://"),
        ({"client_id": ""}, "needs both"),
        ({"client_secret": "hunter2"}, "in a variable"),
        ({"admit": [RULES[0] | {"taem": "red"}]}, "did you mean 'team'"),
    ],
)
def test_unsafe_settings_are_refused(given, cause):
    with pytest.raises(GraftError, match=cause):
        validate(Oidc, {"issuer": PUBLIC, **CLIENT} | given, "oidc")
