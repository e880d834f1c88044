"""Templates, evals and the pytest fixtures, on an author's machine."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from graft_worker.authoring import evals
from grafthost.cli import templates
from grafthost.common import paths
from tests.support import repos
from tests.support.host import GRAFT, Agent
from tests.support.outside import Service

TEMPLATES = sorted(paths.bundled("plugin_templates").iterdir())
CASE = '[[case]]\nname = "café"\ntext = "a"\nexpect.output = "b"\n'


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda each: each.name)
def test_a_templates_tests_and_evals_pass(author, template):
    templates.copy(template.name, author.folder)
    assert "test_eval[" in author.pytest("-vv")


def test_the_workflow_works_as_written(graft, tmp_path):
    (text,) = {(each / templates.WORKFLOW).read_text() for each in TEMPLATES}
    install, check = (each["run"] for each in yaml.safe_load(text)["jobs"]["check"]["steps"][2:])
    templates.copy("skill", tmp_path)
    runner = graft.environment | {"PATH": f"{GRAFT.parent}:{os.environ['PATH']}:{os.defpath}"}

    def step(command):
        return subprocess.run(
            ["bash", "-ec", command],
            cwd=tmp_path,
            env=runner,
            capture_output=True,
            text=True,
            check=False,
        )

    assert "GRAFT_SOURCE: set this repository variable" in step(install).stderr
    assert "3 passed" in step(check).stdout


def hosted(graft, template):
    remote = graft.remote()
    templates.copy(template, remote.folder)
    remote.push("Start")
    return Agent(graft, remote, graft.post("agents", url=remote.url)["name"])


def test_the_reviewer_comments_once_and_only_after_approval(graft, provider):
    provider.play("Line 3 is wrong.")
    reviewer = hosted(graft, "code-reviewer")
    with Service() as forge:
        reviewer.grant(hosts={forge.url: {"write": True}})
        pull = {"url": f"{forge.url}/pulls/7", "comments_url": f"{forge.url}/comments"}
        run = reviewer.run(payload={"action": "opened", "pull_request": pull})
        assert (run["status"], forge.writes) == ("waiting", [])
        assert reviewer.resume(run)["output"] == {"review": "Line 3 is wrong.", "approved": True}
    assert [json.loads(each) for each in forge.writes] == [{"body": "Line 3 is wrong."}]
    assert (len(forge.received), len(provider.requests)) == (2, 1)


def test_the_reconciler_reports_a_difference_once(graft):
    reconciler = hosted(graft, "scheduled-reconciler")
    assert reconciler.output()["new"] == {"A-102": "0.50", "A-103": "430.00"}
    assert reconciler.output()["new"] == {}


def test_an_eval_fails_when_the_agent_is_wrong(author):
    templates.copy("declarative-agent", author.folder)
    wrong = (author.folder / "deadlines.py").read_text().replace("(end - start).days", "1")
    repos.write(author.folder, {"deadlines.py": wrong})
    assert "no call in its place fits" in author.pytest("-k", "test_eval", expect=1)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("output", "ouput", r"unknown key 'case\[1\].expect.ouput'; did you mean 'output'"),
        ('text = "a"', "script = [1]", r"case\[1\].script\[1\] must be text or a table or a list"),
        ('text = "a"', "script = [{}]", "must name a tool"),
        ('expect.output = "b"', "", "café expects nothing"),
        ("[[case]]", "[case]", "case must be a list"),
        ('"a"', "a", "line 3"),
    ],
)
def test_a_mistake_in_an_eval_is_named(tmp_path, old, new, complaint):
    repos.write(tmp_path, {"evals/a.toml": CASE.replace(old, new)})
    with pytest.raises(ValueError, match=f"evals/a.toml: .*{complaint}"):
        evals.read(tmp_path / "evals/a.toml")


def test_an_eval_saved_on_windows_is_the_same(tmp_path):
    repos.write(tmp_path, {"a.toml": "\ufeff" + CASE.replace("\n", "\r\n")})
    assert evals.read(tmp_path / "a.toml") == [evals.Eval("café", {"text": "a"}, {"output": "b"})]


def test_a_run_is_replayed_after_each_decision(author):
    body = """
        STARTS.append(host.once("lot", lambda: len(STARTS)))
        draft = host.ask("Draft it.")
        return [draft, host.question("To whom?"), host.approve("Send?"), STARTS]
    """
    repos.write(author.folder, repos.agent(body, "STARTS = []"))
    found = author.probe(
        "graft_agent.run(script=['Hi'], answers=['Ana'], approvals=[False]).output"
    )
    assert found == ["Hi", "Ana", False, [0, 0, 0]]


def test_a_thread_is_remembered_and_text_is_streamed(author):
    repos.write(author.folder, {"instructions.md": "Help."})
    runs = "[graft_agent.run(text, thread='t', script=[text * 2]) for text in 'ab']"
    found = author.probe(f"[[run.emitted, len(run.requests[0]['messages'])] for run in {runs}]")
    assert found == [["aa", 2], ["bb", 4]]


def test_an_openai_client_gets_the_scripted_model_and_a_local_skill_is_loaded(author, tmp_path):
    templates.copy("skill", tmp_path / "labels")
    body = """
        asking = {"model": "fast", "messages": [{"role": "user", "content": "?"}]}
        whole = client.chat.completions.create(**asking).choices[0].message.content
        chunks = client.chat.completions.create(**asking, stream=True)
        return [whole, *(each.choices[0].delta.content for each in chunks), host.tools[0].__name__]
    """
    repos.write(author.folder, repos.agent(body, "import openai\nclient = openai.OpenAI()"))
    found = author.probe("graft_agent.run(script=['a', 'b']).output", "--graft-skill=../labels")
    assert found == ["a", "b", "known_labels"]


def test_the_types_import_in_a_sandbox_which_has_no_grafthost(bare_graft):
    top = "import importlib.util\nfrom grafthost.authoring import Event, Host"
    body = (
        "return [type(event) is Event, type(host) is Host, importlib.util.find_spec('grafthost')]"
    )
    agent = bare_graft.add(repos.agent(body, top, dependencies=["grafthost"]))
    assert agent.output() == [True, True, None]


def test_what_authors_import_is_light():
    code = "import sys, grafthost.authoring, grafthost.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "dulwich", "httpx", "sqlmodel", "litellm"}.isdisjoint(loaded)
