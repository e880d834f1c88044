"""`graft eval` on a repo's own evals, with a scripted model."""

import base64
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graft_worker.authoring import evals
from graft_worker.authoring.record import Run, ToolCall
from grafthost.cli import templates
from grafthost.grading.cases import Case
from tests.support import repos
from tests.support.models import Failure, call
from tests.support.outside import Service

GREETER = repos.agent("return host.ask(event.text)")
HELLO = '[[case]]\nname = "hello"\ntext = "Hi"\nexpect.contains = ["hello"]\n'
WORKFLOW = {"pyproject.toml": "", "workflow.toml": '[steps.a]\nkind = "approval"\nsummary = "Go?"'}
BUSY = """
mark = host.data_dir / "mark"
seen = [mark.exists(), host.memory.load_thread(), [each["text"] for each in host.memory.search()]]
mark.write_text(event.text)
host.memory.save_thread(event.text)
host.memory.remember(event.text, shared=True)
if event.text == "ask":
    return [host.question("Who?"), host.approve("Go?"), host.call_agent("other", "?")]
if event.text == "connect":
    with socket.create_connection((os.environ["DB_HOST"], os.environ["DB_PORT"])) as line:
        line.sendall(b"POST / HTTP/1.0\\r\\n\\r\\n")
        return line.recv(4).decode()
if event.text == "send":
    seen.append(host.http("GET", URL).json()["method"])
    seen.append(host.http("POST", URL, json="news").json())
return seen
"""
BUSY_EVALS = """
[[case]]
name = "answered"
text = "send"
thread = "t"
lessons = ["Be brief"]
http = { "POST URL" = { id = 7 } }
expect.contains = ['[false, null, ["Be brief"], "GET", {"id": 7}]']

[[case]]
name = "unanswered"
text = "send"
expect.status = "waiting"

[[case]]
name = "people"
text = "ask"
answers = ["Ana"]
approvals = [false]
agents = { other = "Done" }
expect.output = ["Ana", false, "Done"]

[[case]]
name = "nobody"
text = "ask"
expect.status = "waiting"

[[case]]
name = "a tunnel"
text = "connect"
expect.output = "HTTP"
"""
EXPECTED = ["output", "contains", "tools", "status", "judge"]
KEYS = ["name", "text", "payload", "thread", "http", *(f"expect.{each}" for each in EXPECTED)]
VALUES = ['"a"', "1", "nan", "2028-02-01", "[]", '["a"]', "{}", "[{}]", '[{ tool = "a" }]']


def outcomes(report):
    return [case["outcome"] for case in report["cases"]]


def evaluate(graft, agent, **terms):
    return graft.post(f"agents/{agent.name}/evals", **terms)


def test_a_folder_runs_live_and_then_from_its_journal_with_one_digest(graft, provider, tmp_path):
    templates.copy("declarative-agent", folder := tmp_path / "my agent")
    counting = call("days_between", start="2028-02-01", end="2028-03-01")
    provider.play(counting, "There are 29 days.", counting, "It is 29.", "29, I guess.")
    repo = {"url": str(folder), "uncommitted": True}
    assert "no recording" in graft.cli("eval", folder, "--recorded", expect=1).stdout

    first = json.loads(graft.cli("eval", "--json", cwd=folder).stdout)
    again, recorded = (graft.post("evals", repo=repo, recorded=each) for each in (False, True))
    assert first["digest"] == again["digest"] == recorded["digest"]
    assert (first["usage"]["calls"], recorded["usage"]["calls"]) == (2, 0)
    assert (recorded["outcome"], len(provider.requests)) == ("passed", 4)

    guessed = graft.post("evals", repo=repo)  # the right words, but with no tool
    assert (guessed["outcome"], guessed["digest"] == first["digest"]) == ("failed", False)
    assert "no call in its place fits" in guessed["cases"][0]["reasons"][0]
    assert "29, I guess." in graft.cli("inspect", guessed["cases"][0]["run"]).stdout

    repos.write(folder, {"instructions.md": "Be brief."})
    (strayed,) = graft.post("evals", repo=repo, recorded=True)["cases"]
    assert (strayed["outcome"], len(provider.requests)) == ("inconclusive", 5)
    assert "the recording lacks a model call" in strayed["reasons"][0]


def test_an_eval_writes_nothing_and_leaves_the_serving_agent_alone(graft):
    with Service() as service:
        url = f"{service.url}/notes"
        files = {"evals/a.toml": BUSY_EVALS.replace("URL", url)}
        agent = graft.add(repos.agent(BUSY, f"import os, socket\nURL = {url!r}") | files)
        tunnel = {"to": f"127.0.0.1:{service.server_port}"}
        agent.grant(hosts={service.url: {"write": True}}, tunnels={"DB": tunnel})
        agent.output("real", thread="t")
        report = evaluate(graft, agent)
        assert outcomes(report) == ["passed", "failed", "passed", "passed", "failed"], report
        assert f"nothing answers POST {url}" in report["cases"][1]["reasons"][0]
        assert "an eval cannot use one" in report["cases"][4]["reasons"][0]
        for case in report["cases"][:2]:
            assert graft.api.post(f"/api/runs/{case['run']}/retry").status_code == 404
        assert (len(service.received), service.writes) == (2, [])

        service.script = lambda request: (503, {})
        assert evaluate(graft, agent, only=": answered")["outcome"] == "inconclusive"
    (mark,) = (graft.home / "data" / graft.get(f"agents/{agent.name}")["id"]).glob("mark")
    assert mark.read_text() == "real"
    _, thread, memories = agent.output("again", thread="t")
    assert (thread, [each for each in memories if "real" not in each]) == ("real", [])
    assert (len(agent.listed("runs")), agent.listed("approvals")) == (2, [])


def test_two_commits_and_two_models_are_compared(graft, provider):
    remote = graft.remote()
    before = remote.commit(GREETER)
    remote.commit(repos.agent("return 'Bye'") | {"evals/a.toml": HELLO})
    provider.play("Hello")
    printed = graft.cli("eval", remote.url, "--against", before, expect=1).stdout
    assert "regressions   a: hello\nimprovements  none" in printed

    provider.play("Hello", "Go away")
    remote.commit(GREETER)
    report = graft.post("evals", repo={"url": remote.url}, model="powerful", against_model="fast")
    assert (report["outcome"], report["improvements"]) == ("passed", ["a: hello"])
    for side, model in ((report, "powerful"), (report["baseline"], "fast")):
        (asked,) = graft.get(f"runs/{side['cases'][0]['run']}/calls")["items"]
        assert (side["model"], asked["route"]["chosen_by"]) == (model, "override")


def test_a_judge_rules_on_a_skill(graft, provider):
    files = {"evals/a.toml": '[[case]]\ntext = "Hi"\nexpect.judge = "It is polite."'}
    repo = {"url": graft.remote(repos.skill("def wave(): return 'o/'") | files).url}

    def judged(ruling, **terms):
        provider.play("Good day", ruling)
        (case,) = graft.post("evals", repo=repo, **terms)["cases"]
        return case["outcome"], case["reasons"][0]

    assert judged('{"reason": "Curt.", "passed": false}') == ("failed", "the judge says: Curt.")
    task = provider.requests[-1]["messages"][-1]["content"]
    assert ("It is polite." in task, "Good day" in task) == (True, True)
    assert judged('{"reason": "Yes.", "passed": true}')[0] == "passed"
    assert judged(Failure(503))[0] == "inconclusive"
    assert judged(Failure(503), recorded=True) == ("passed", "the judge says: Yes.")


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({}, "there are no evals"),
        ({"evals/a.toml": "# none yet"}, "there are no evals"),
        ({"evals/a.toml": HELLO.replace("text", "txet")}, "did you mean 'text'"),
        ({"evals/a.toml": HELLO + 'expect.status = "done"'}, "must be succeeded or waiting"),
        ({"evals/a.toml": HELLO + 'expect.judge = " "'}, "is empty"),
        ({"evals/a.toml": HELLO.encode("utf-16")}, "must be saved as UTF-8"),
        ({"evals/a.toml": HELLO, **WORKFLOW}, "a workflow cannot be evaluated"),
        ({"evals/a.toml": HELLO * 1001}, "more evals than the limit of 1,000"),
    ],
)
def test_no_evals_and_unreadable_ones_are_no_pass(graft, files, problem):
    report = graft.post("evals", repo={"url": graft.remote(GREETER | files).url})
    assert report["outcome"] == "failed"
    assert problem in report["problem"]


def test_the_host_follows_no_link_out_of_an_uploaded_folder(graft, tmp_path):
    repos.write(tmp_path, {"private.toml": "a_private_key = 1"})
    link = base64.b64encode(bytes(tmp_path / "private.toml")).decode()
    files = [
        {"path": "instructions.md", "kind": "file", "content": base64.b64encode(b"Help.").decode()},
        {"path": "evals/a.toml", "kind": "link", "content": link},
    ]
    answer = graft.api.post("/api/uploads/evals", json={"folder": {"origin": "x", "files": files}})
    assert "link" in answer.text
    assert "a_private_key" not in answer.text


def test_the_exit_code_tells_a_failure_from_bad_usage(graft, tmp_path):
    repos.write(tmp_path, GREETER | {"evals/a.toml": HELLO})
    assert "no eval's name holds" in graft.cli("eval", tmp_path, "--only", "bye", expect=2).stderr
    repos.write(tmp_path, {"pyproject.toml": "["})
    assert "does not load" in graft.cli("eval", tmp_path, expect=1).stderr


def test_a_marked_tool_is_decided_by_the_case_and_a_loop_fails(graft, provider):
    cases = [
        'approvals = [true]\nexpect.tools = [{ tool = "wave", result = "o/" }]',
        'approvals = [false]\nexpect.output = "Waved"',
        f'approvals = {json.dumps([True] * 9)}\nexpect.output = "Waved"',
    ]
    waver = repos.agent("return host.ask('Wave', tools=[wave])", "def wave(): return 'o/'")
    agent = graft.add(waver | {"evals/a.toml": "".join(f"[[case]]\n{each}\n" for each in cases)})
    graft.post(f"agents/{agent.name}/policy", set={"approvals.tools": ["wave"]})
    provider.play(call("wave"), "Waved", call("wave"))
    report = evaluate(graft, agent)
    assert outcomes(report) == ["passed", "failed", "failed"]
    assert "No tool was called" in report["cases"][1]["reasons"][0]
    assert "the same model call" in report["cases"][2]["reasons"][0]

    graft.post(f"agents/{agent.name}/policy", set={"budget.day_calls": 1})
    assert evaluate(graft, agent, only="case 1")["outcome"] == "inconclusive"
    assert agent.listed("approvals") == []


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from(VALUES)), max_size=4))
def test_any_case_is_refused_by_name_or_can_be_matched(pairs):
    text = "[[case]]\n" + "".join(f"{key} = {value}\n" for key, value in pairs)
    try:
        (case,) = evals.parse(text, Path("evals/a.toml"))
    except ValueError as error:
        assert str(error).startswith("evals/a.toml: ")
    else:
        assert Case(case.name, case.given, case.expect).event.source
        run = Run("succeeded", "a", tool_calls=[ToolCall("a", {})])
        assert all(isinstance(miss, str) for miss in case.misses(run))
