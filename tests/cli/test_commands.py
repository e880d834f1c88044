import json
import signal
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.cli import proposals
from grafthost.cli.views import harmless
from grafthost.common import paths
from tests.support import repos
from tests.support.host import GRAFT, Graft, deliver, eventually

TEMPLATES = sorted(each.name for each in paths.bundled("plugin_templates").iterdir())


@pytest.fixture
def graft(bare_graft):
    return bare_graft


@pytest.fixture
def no_server(tmp_path):
    return Graft(tmp_path).without_docker()


def test_everything_works_without_a_running_host(no_server):
    graft, remote = no_server, no_server.remote(repos.agent("return [event.text, event.payload]"))
    graft.cli("add", f"./{remote.folder.name}.git", "--name=echo", cwd=remote.folder.parent)
    assert json.loads(graft.cli("run", "echo", "hi", "--payload", '{"a": 1}').stdout) == [
        "hi",
        {"a": 1},
    ]
    remote.rename("agent.py", "moved.py")
    assert "graft review apr_" in graft.cli("run", "echo").stderr
    (proposal,) = json.loads(graft.cli("review", "--json").stdout)["items"]
    graft.cli("approve", proposal["id"])
    assert remote.head == proposal["commit"]
    assert stat.S_IMODE(graft.home.stat().st_mode) == 0o700
    assert list((graft.home / "work").iterdir()) == []


def test_a_token_made_before_the_host_starts_works(no_server):
    token = no_server.cli("token", "create", "--role=viewer", "--name=me").stdout
    with no_server as graft, graft.client(token.removesuffix("\n")) as client:
        assert client.get("/api/agents").json() == {"items": [], "next": None}
        assert "already serving" in graft.cli("serve", "--port=0", expect=1).stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("sandbx = 'auto'", "did you mean 'sandbox'?"),
        ("sandbox = 'dokcer'", "did you mean 'docker'?"),
        ("[[model_list]", "not valid TOML"),
        ("database_url = 'mysql://x'", "postgresql://"),
    ],
)
def test_bad_settings_are_explained(no_server, settings, cause):
    repos.write(no_server.home, {"graft.toml": settings})
    assert cause in no_server.cli("serve", "--port=0", expect=2).stderr


def test_serve_refuses_without_a_sandbox(no_server):
    no_server.environment |= {"GRAFT_SANDBOX": "bubblewrap", "PATH": ""}
    assert "install the bubblewrap package" in no_server.cli("serve", "--port=0", expect=1).stderr


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_template_passes_its_check(graft, template, tmp_path):
    graft.cli("new", template, folder := tmp_path / "my répo")
    assert "passed" in graft.cli("check", folder).stdout
    assert "not an empty folder" in graft.cli("new", template, folder, expect=2).stderr


def test_check_explains_a_failure(graft, tmp_path):
    repos.write(tmp_path, repos.agent() | {"test_it.py": "def test_it():\n    assert 1 == 2"})
    assert "1 failed" in graft.cli("check", tmp_path, expect=1).stdout
    repos.write(tmp_path, {"agent.py": "\nimport gone"})
    assert "No module named 'gone' (at agent.py:2)" in graft.cli("check", tmp_path, expect=1).stdout


def test_a_folder_runs_as_it_is_without_its_secrets(graft, tmp_path):
    repos.write(tmp_path, repos.agent("import os\nreturn sorted(os.listdir())") | {".env": "KEY=1"})
    assert json.loads(graft.cli("run", ".", cwd=tmp_path).stdout) == ["agent.py", "pyproject.toml"]
    repos.write(tmp_path, {"agent.py": "("})
    assert "SyntaxError" in graft.cli("run", tmp_path, expect=1).stderr


def test_a_url_runs_without_being_registered(graft):
    remote = graft.remote(repos.agent())
    assert graft.cli("run", f"file://{remote.url}").stdout == "v1\n"
    assert remote.url not in graft.cli("agents").stdout


def test_exit_codes(graft):
    graft.cli("run", graft.add(repos.agent("raise ValueError")).name, expect=1)
    graft.cli("run", graft.add({"pyproject.toml": "["}).name, expect=3)
    assert "there is no agent 'nobody'" in graft.cli("run", "nobody", expect=2).stderr
    assert "--payload is not valid JSON" in graft.cli("run", "x", "--payload={", expect=2).stderr


def heed_interrupts():
    """A shell starts its background jobs, which the tests may be, with them ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_aborts_the_run(graft):
    agent = graft.add(repos.agent("import time; host.emit('go'); time.sleep(60)"))
    with subprocess.Popen(
        [GRAFT, "run", agent.name],
        env=graft.environment,
        stderr=subprocess.PIPE,
        preexec_fn=heed_interrupts,
    ) as command:
        assert command.stderr.read(2) == b"go"
        command.send_signal(signal.SIGINT)
    assert (command.returncode, agent.listed("runs")[0]["status"]) == (130, "aborted")


def test_a_run_is_shown_as_text(graft):
    agent = graft.add(
        repos.agent("print('\\x1b[2J[bold]log')\nraise ValueError('[/x]\\u2028oops')")
    )
    run = json.loads(graft.cli("run", agent.name, "--json", expect=1).stdout)
    assert "[/x] oops" in graft.cli("runs", "--agent", agent.name).stdout
    assert "\\x1b[2J[bold]log" in graft.cli("inspect", run["id"]).stdout


def test_a_hook_made_here_takes_deliveries_until_it_is_removed(graft):
    agent = graft.add(repos.agent())
    hook = json.loads(graft.cli("hook", "add", agent.name, "--json").stdout)
    deliver(graft, hook["path"], {"issue": {"number": 1}}, secret=hook["secret"])
    eventually(lambda: agent.listed("runs", status="succeeded"))
    graft.cli("hook", "remove", hook["id"])
    assert deliver(graft, hook["path"], {}, secret=hook["secret"]).status_code == 404


def test_the_demo_pushes_nothing_unasked(no_server):
    assert "nothing was pushed" in no_server.cli("demo", input="", expect=3).stdout


@given(st.text(st.characters(max_codepoint=0x2100)))
def test_no_text_can_steer_the_terminal(text):
    assert not set(harmless(text)) & set("\x1b\x9b\r\b\u202e\u2066")


def test_check_names_a_broken_skill(graft, tmp_path):
    repos.write(tmp_path, repos.agent() | {"skills/empty/SKILL.md": ""})
    assert "skills/empty" in graft.cli("check", tmp_path).stdout


def test_a_diff_shows_a_carriage_return(capsys):
    proposals.diff("-one\n+one\r\n")
    assert capsys.readouterr().out == "-one\n+one\\r\n"
