"""The Python client and `graft chat`, against a real host."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from grafthost.client import Client, GraftError, Rejected, Unavailable
from tests.support import repos
from tests.support.host import GRAFT, eventually
from tests.support.services import free_port

TEAM = "talkers"
TALKER = """
host.emit("Thinking\\u2028. ")
if event.text == "sleep":
    time.sleep(60)
if event.text == "fail":
    raise PermissionError("not today")
if event.text == "ask":
    colour = host.question("Which colour?")
    host.emit("Mixing. ")
    return f"{colour} is {host.approve('Paint it', {'colour': colour})}"
return f"heard {event.text}"
"""


@pytest.fixture(scope="module")
def token(shared_graft):
    files = repos.agent(TALKER, "import time")
    files["pyproject.toml"] = files["pyproject.toml"].replace(
        "version", 'description = "Paints houses."\nversion', 1
    )
    shared_graft.add(files, name="painter", team=TEAM)
    return shared_graft.post("tokens", name="ada", role="admin", team=TEAM)["token"]


@pytest.fixture
def client(graft, token):
    with Client(graft.url, token, trust_env=False, verify=False) as client:
        yield client


def test_a_run_is_streamed_decided_and_waited_for(client):
    *pieces, run = client.follow(client.start("painter", "ask")["id"])
    assert ("".join(pieces), run["status"]) == ("Thinking\u2028. ", "waiting")
    (question,) = client.pending(run=run["id"])
    with pytest.raises(Rejected) as stale:
        client.approve(question | {"digest": "another"}, "red")
    assert (stale.value.status, stale.value.kind) == (409, "conflict")
    client.approve(question, "red")
    *pieces, run = client.follow(run["id"], after=len(run["emitted"]))
    assert "".join(pieces) == "Mixing. "
    assert client.reject(next(client.pending(run=run["id"])))["status"] == "rejected"
    assert client.wait(run["id"])["output"] == "red is False"


def test_a_key_starts_one_run_and_a_timeout_leaves_it_running(client):
    with pytest.raises(TimeoutError, match="still under way"):
        client.run("painter", "sleep", key="clé 1", timeout=0.2)
    run = client.start("painter", "sleep", key="clé 1")
    assert [each["id"] for each in client.each("runs") if each["event"]["text"] == "sleep"] == [
        run["id"]
    ]
    assert client.abort(run["id"])["status"] == "aborted"


def test_threads_and_their_history_are_paged(client):
    for thread, text in [("p/a#1", "one"), ("p/b", "two"), ("p/a#1", "three"), ("q", "four")]:
        client.run("painter", text, thread=thread)
    threads = client.each("threads", prefix="p/", limit=1)
    assert [(each["thread"], each["title"], each["runs"]) for each in threads] == [
        ("p/a#1", "one", 2),
        ("p/b", "two", 1),
    ]
    assert [each["output"] for each in client.history("painter", "p/a#1")] == [
        "heard three",
        "heard one",
    ]


def test_errors_name_their_cause(client, monkeypatch):
    with pytest.raises(Rejected, match="did you mean 'painter'"):
        client.run("paintr")
    with (
        Client(f"http://127.0.0.1:{free_port()}", trust_env=False, verify=False) as lost,
        pytest.raises(Unavailable, match="cannot reach the host"),
    ):
        lost.get("me")
    monkeypatch.delenv("GRAFT_URL", raising=False)
    with pytest.raises(GraftError, match="set GRAFT_URL"):
        Client()


def test_the_fast_model_picks_an_agent_through_the_guards(graft, client, provider):
    assert (client.choose("anything"), provider.requests) == ("painter", [])
    graft.post("agents", url=graft.remote().url, name="plumber", team=TEAM)
    provider.play('{"agent": "root"}', '{"agent": "plumber"}', '{"agent": null}')
    assert client.choose("My tap drips. Write to ada@example.org") == "plumber"
    asked = json.dumps(provider.requests[0]["messages"])
    assert "Paints houses." in asked
    assert "ada@example.org" not in asked
    with pytest.raises(Rejected, match="name one of: painter, plumber"):
        client.choose("What is the time?")
    assert eventually(lambda: len(client.get("gateway", "calls")["items"]) == 2)
    client.delete("agents", "plumber")


def test_a_script_chats_but_decides_nothing(graft, token):
    lines = "\ufeffcafé \\\r\nau lait\r\n//etc\r\nfail\r\n/new\r\nask\r\n"
    done = graft.cli("--team", TEAM, "chat", input=lines, expect=3)
    assert "heard café \nau lait\n" in done.stdout
    assert "heard /etc\n" in done.stdout
    assert re.search("Talking to painter.*not today.*waits for a reviewer", done.stderr, re.DOTALL)
    listed = json.loads(graft.cli("--team", TEAM, "chat", "--list", "--json").stdout)["items"]
    assert [(each["status"], each["runs"]) for each in listed] == [("waiting", 1), ("failed", 3)]


def test_a_person_decides_inline_interrupts_and_resumes(graft, token, client):
    ours, theirs = pty.openpty()
    variables = graft.environment | {"GRAFT_URL": graft.url, "GRAFT_TOKEN": token, "TERM": "dumb"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def until(expected, then=""):
        seen = b""
        while expected.encode() not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 1)
        os.write(ours, then.encode())
        return seen.decode()

    with subprocess.Popen([GRAFT, "chat", "painter"], env=variables, **streams) as chat:
        try:
            until("painter> ", "ask\n")
            assert "Which colour?" in until("for later: ", "red\n")
            shown = until("for later: ", "\n")
            assert '"colour": "red"' in shown
            assert "Thinking" not in shown
            until("painter> ", "/resume\n")
            until("for later: ", "yes\n")
            assert "red is True" in until("painter> ", "sleep\n")
            until("Thinking")
            chat.send_signal(signal.SIGINT)
            assert "Aborted run_" in until("painter> ", "again\n")
            assert "heard again" in until("painter> ", "/quit\n")
            assert chat.wait(30) == 0
        finally:
            chat.kill()
            os.close(ours)
            os.close(theirs)
    (thread,) = client.threads(prefix="chat/ada/")
    history = client.history("painter", thread["thread"])
    assert [each["status"] for each in history] == ["succeeded", "aborted", "succeeded"]
