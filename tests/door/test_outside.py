"""Requests to the outside: grants, secrets, approval, and never twice."""

import base64
import html
import json
import ssl
import threading
import uuid
from urllib.parse import quote_plus

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from grafthost.door.transport import Route, Secret
from tests.support import repos
from tests.support.host import Graft, eventually
from tests.support.outside import Service

TOKEN = "real-token-" + uuid.uuid4().hex
CLIENTS = {
    "host": "host.http(method, url, headers=headers, content=body).json()",
    "httpx": "httpx.request(method, url, headers=headers, content=body, follow_redirects=True).raise_for_status().json()",
    "requests": "requests.request(method, url, headers=headers, data=body).json()",
    "urllib": "json.load(urllib.request.urlopen(urllib.request.Request(url, body.encode() or None, headers, method=method)))",
}
TOP = "import json, os, urllib.request, uuid\nimport httpx, requests\n"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def host(tmp_path_factory, authority):
    graft = Graft(tmp_path_factory.mktemp("outside"))
    with open(ssl.get_default_verify_paths().cafile, "rb") as system:  # noqa: PTH123
        repos.write(graft.folder, {"trusted.pem": system.read() + authority.cert_pem.bytes()})
    graft.environment["SSL_CERT_FILE"] = str(graft.folder / "trusted.pem")
    with graft:
        graft.cli("secret", "set", "TOKEN", input=f"{TOKEN}\n")
        yield graft


@pytest.fixture
def service(authority):
    with Service(authority) as server:
        yield server


def caller(host, service, client="host", *, write=False, **secret):
    body = f"""
        method, url, body = (event.payload + [""])[:3]
        url, body = (text.replace("$TOKEN", os.environ["TOKEN"]) for text in (url, body))
        headers = {{"authorization": "Bearer " + os.environ["TOKEN"], "x-id": str(uuid.uuid4())}}
        return {CLIENTS[client]}
    """
    return granted(
        host.add(repos.agent(body, TOP, dependencies=["httpx", "requests"])),
        service,
        write=write,
        **secret,
    )


def granted(agent, service, *, write=False, **secret):
    agent.grant(
        hosts={service.url: {"write": write}}, secrets={"TOKEN": {"hosts": [service.url], **secret}}
    )
    return agent


@pytest.mark.parametrize("client", CLIENTS)
def test_the_door_adds_the_secret_and_hides_its_echo(host, service, client):
    agent = caller(host, service, client)
    run = agent.run(payload=["GET", f"{service.url}/a%20b?c=d"])
    assert run["output"]["path"] == "/a%20b?c=d", run["log"]
    assert service.received[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert run["output"]["headers"]["authorization"].startswith("Bearer graft_secret_")
    assert not any(TOKEN.encode() in file.read_bytes() for file in host.home.glob("graft.db*"))


@pytest.mark.parametrize("client", ["host", "httpx"])
def test_a_write_waits_for_approval_and_is_sent_once(host, service, client):
    agent = caller(host, service, client)
    run = agent.run(payload=["POST", service.url, "héllo"])
    request = agent.request()
    assert (run["status"], request["kind"], request["request"]["body"], service.received) == (
        "waiting",
        "write",
        "héllo",
        [],
    )
    assert "héllo" in host.cli("review", request["id"]).stdout
    assert agent.resume(run)["output"]["method"] == "POST"
    assert service.writes == ["héllo".encode().decode("latin-1")]


def test_a_rejected_write_is_never_sent(host, service):
    agent = caller(host, service)
    run = agent.resume(agent.run(payload=["DELETE", service.url]), "reject", comment="Too risky")
    assert (run["status"], "Too risky" in run["error"], service.received) == ("failed", True, [])


def test_a_read_that_asks_to_be_treated_as_a_write_is_one(host, service):
    assert (
        caller(host, service).run(payload=["GET", f"{service.url}/?_method=DELETE"])["status"]
        == "waiting"
    )


def test_a_secret_goes_in_urls_and_bodies_only_when_granted_so(host, service):
    for places, count in [([], 0), (["url", "body"], 2)]:
        caller(host, service, write=True, also_in=places).output(
            payload=["POST", f"{service.url}/$TOKEN", "$TOKEN"]
        )
        assert (service.received[-1].path + service.received[-1].body).count(TOKEN) == count


def test_basic_authentication_works_and_is_not_echoed(host, service):
    body = f"return requests.get({service.url!r}, auth=('me', os.environ['TOKEN'])).text"
    echoed = granted(
        host.add(repos.agent(body, TOP, dependencies=["httpx", "requests"])), service
    ).output()
    real = base64.b64encode(f"me:{TOKEN}".encode()).decode()
    assert (service.received[0].headers["authorization"], real in echoed) == (
        f"Basic {real}",
        False,
    )


@pytest.mark.parametrize("client", ["host", "httpx"])
def test_a_redirect_gets_neither_the_grant_nor_the_secret(host, service, client):
    agent = caller(host, service, client)
    with Service() as other:
        service.script = lambda request: (302, {"location": other.url})
        run = agent.run(payload=["GET", service.url])
        assert (run["status"], other.received) == ("failed", [])
        line = run["refusals"][0].partition("To allow it: ")[2]
        assert line == f"graft grant {agent.name} --host {other.url}"
        host.cli(*line.split()[1:])
        agent.output(payload=["GET", service.url])
        assert TOKEN not in json.dumps(other.received)


def test_a_name_that_leads_to_a_private_address_needs_its_own_grant(host):
    with Service() as service:
        service.url = service.url.replace("127.0.0.1", "127.1")  # a name, as far as grants can tell
        agent = caller(host, service)
        assert "--private" in agent.run(payload=["GET", service.url])["error"]
        assert service.received == []
        host.cli("grant", agent.name, "--host", service.url, "--private")
        agent.output(payload=["GET", service.url])


def test_a_certificate_is_checked(host):
    with Service(trustme.CA()) as impostor:
        assert (
            "CERTIFICATE_VERIFY_FAILED"
            in caller(host, impostor).run(payload=["GET", impostor.url])["error"]
        )


def test_a_revocation_holds_at_once(host, service):
    agent = caller(host, service)
    host.cli("grant", agent.name, "--revoke", "--host", service.url)
    assert "may not reach" in agent.run(payload=["GET", service.url])["error"]


@pytest.mark.parametrize(("verdict", "sent"), [("approve", 1), ("reject", 2)])
@pytest.mark.parametrize("fault", ["no answer", "host killed"])
def test_a_write_in_doubt_waits_for_a_person(host, service, fault, verdict, sent):
    agent, released = caller(host, service, write=True), threading.Event()
    service.script = lambda request: None if fault == "no answer" else released.wait(60) and None
    run = agent.start(payload=["POST", service.url, "once"])
    eventually(lambda: service.received)
    if fault == "host killed":
        host.stop(kill=True)
        released.set()
        host.start()
    assert host.get(f"runs/{run['id']}", wait=True)["status"] == "uncertain"
    service.script = lambda request: (200, {})
    assert (agent.resume(run, verdict)["status"], len(service.writes)) == ("succeeded", sent)


@pytest.mark.parametrize(
    ("write", "status"),
    [
        ("post()", "uncertain"),
        ("post(key='comment')", "succeeded"),
        ("host.once('comment', lambda: post().status_code)", "succeeded"),
    ],
)
def test_a_replay_that_strays_sends_nothing_more(host, service, write, status):
    body = f"""
        def post(**options):
            return host.http("POST", {service.url!r}, content=str(uuid.uuid4()), **options)
        {write}
        host.approve("Go on?")
        return host.http("PUT", {service.url!r}, content="last").status_code
    """
    agent = granted(host.add(repos.agent(body, "import uuid")), service, write=True)
    assert agent.resume(agent.run())["status"] == status
    assert [each.method for each in service.received].count("POST") == 1


def test_what_a_manifest_asks_for_is_listed_and_never_granted(host):
    asks = {"hosts": ["api.example.org"], "secrets": ["TOKEN"], "variables": ["REGION"]}
    remote = host.remote(
        repos.agent("return REGION", "import os\nREGION = os.environ['REGION']", **asks)
    )
    shown = host.cli("add", remote.url, "--name=needy").stdout
    for words in (
        "--host api.example.org",
        "--secret TOKEN --for api.example.org",
        "--variable REGION=VALUE",
        "can be pushed",
    ):
        assert words in shown
    host.cli("grant", "needy", "--host=api.example.org", "--secret=TOKEN", "--variable=REGION=a=b")
    assert (host.cli("run", "needy").stdout, host.get("agents/needy")["lacks"]) == ("a=b\n", [])
    assert (
        "graft secret set OTHER"
        in host.cli("grant", "needy", "--secret=OTHER", "--for=x.org", expect=2).stderr
    )


@pytest.mark.parametrize(("verdict", "sent"), [("approve", 1), ("reject", 2)])
@pytest.mark.parametrize("through_an_agent", [False, True])
def test_a_person_says_whether_a_stray_write_is_the_same(
    host, service, through_an_agent, verdict, sent
):
    post = f"host.http('POST', {service.url!r}, content=str(uuid.uuid4())).status_code"
    child = granted(host.add(repos.agent(f"return {post}", "import uuid")), service, write=True)
    step = f"host.call_agent({child.name!r}, str(uuid.uuid4()))" if through_an_agent else post
    agent = granted(
        host.add(
            repos.agent(f"status = {step}\nhost.approve('Go on?')\nreturn status", "import uuid")
        ),
        service,
        write=True,
    )
    agent.grant(agents=[child.name])
    run = agent.resume(agent.run())
    assert (run["status"], len(service.writes)) == ("uncertain", 1)
    assert (agent.resume(run, verdict)["output"], len(service.writes)) == (200, sent)
    assert "--repeat-writes" in host.cli("retry", run["id"], expect=1).stderr


def test_a_write_made_beside_once_is_not_repeated(host, service):
    body = f"""
        began, done = threading.Event(), threading.Event()
        thread = threading.Thread(target=lambda: (host.once("slow", lambda: began.set() or done.wait()), began.set()))
        thread.start()
        began.wait()
        host.http("POST", {service.url!r}, content="pay")
        done.set()
        thread.join()
        return host.approve("Go on?")
    """
    agent = granted(host.add(repos.agent(body, "import threading")), service, write=True)
    assert (agent.resume(agent.run())["output"], service.writes) == (True, ["pay"])


@given(st.text(min_size=1, max_size=12).map("s3cret/{}/end".format))
def test_a_secret_is_hidden_however_it_is_escaped(value):
    route = Route("a", None, False, {"S": Secret("HIDDEN", value, ())}, None)
    as_json = json.dumps(value)[1:-1]
    for echo in (
        value.encode().decode("latin-1"),
        as_json,
        as_json.replace("/", "\\/"),
        quote_plus(value),
        html.escape(value),
    ):
        assert route.conceal(f"<{echo}>") == "<HIDDEN>"
