"""CommandCenter repos run as they are."""

import json

import pytest

from tests.support.frameworks import offered, said, streamed
from tests.support.models import call

COPILOT = '''
import asyncio, os, sys
from pathlib import Path
from agent_framework import tool
from agent_framework_github_copilot import GitHubCopilotAgent
from copilot.types import PermissionHandler
import helper, ledger_skill

HERE = Path(__file__).resolve().parent
(HERE / "outputs").mkdir(exist_ok=True)

async def report(name: str, **kwargs) -> str:
    """Write a report."""
    script = await asyncio.create_subprocess_exec(sys.executable, HERE / "scripts/report.py", name)
    await script.wait()
    helper.calls.append(name)
    return f"{sorted(os.listdir(HERE / 'outputs'))} {helper.calls} {ledger_skill.TOTAL}"

@tool(name="balance")
def get_balance() -> int:
    return 7

def wipe() -> None: ...

def build_agents():
    assert os.environ["LITELLM_BASE_URL"] + "/v1" == os.environ["OPENAI_BASE_URL"]
    return [GitHubCopilotAgent(
        name="clerk", instructions=(HERE / "instructions.md").read_text(), tools=[report, get_balance, wipe],
        default_options={"model": "gpt-4o", "on_permission_request": PermissionHandler.approve_all},
        permission_handler=PermissionHandler(base_dir=str(HERE)),
    )]
'''
SCRIPT = (
    "import pathlib, sys\n(pathlib.Path(__file__).parents[1] / 'outputs' / sys.argv[1]).touch()"
)
NATIVE = """
import os
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient

def add(a: int, b: int) -> int:
    return a + b

def wipe() -> None: ...

def build_agents():
    url, key = os.environ["LITELLM_BASE_URL"] + "/v1", os.environ["LITELLM_MASTER_KEY"]
    client = OpenAIChatCompletionClient(model="tier-balanced", base_url=url, api_key=key)
    return [Agent(client, "Be brief.", tools=[add, wipe])]
"""


@pytest.fixture(scope="module")
def clerk(shared_graft):
    skill = shared_graft.remote({"ledger_skill.py": "TOTAL = 42"})
    config = {
        "name": "clerk",
        "icon": "Bot",
        "model_tier": "tier-fast",
        "execution_budget": {"max_tool_calls": 3},
        "skill_repos": [skill.url.rpartition("/")[2]],
        "tool_scope": ["save_note", "recall_notes", "web_search"],
        "own_tool_scope": ["report", "balance"],
    }
    files = {"agents.py": COPILOT, "helper.py": "calls = []", "scripts/report.py": SCRIPT}
    return shared_graft.add(files | {"config.json": json.dumps(config), "instructions.md": "Sum."})


def test_each_run_writes_in_a_copy_of_its_own(clerk, provider):
    for name in ("first", "second"):
        provider.play(call("report", name=name), "All done")
        run = clerk.run("Report")
        assert (run["error"], run["output"]) == (None, "All done")
        assert said(provider.requests[-1])[-1] == ("tool", f"['{name}'] ['{name}'] 42")
    assert streamed(clerk, run) == "All done"


def test_its_tier_and_scopes_hold(graft, clerk, provider):
    run = clerk.run("Hello")
    assert said(provider.requests[0]) == [("system", "Sum."), ("user", "Hello")]
    assert offered(provider.requests[0]) == {"report", "balance", "save_note", "recall_notes"}
    assert '"fast"' in json.dumps(graft.get(f"runs/{run['id']}/calls"))


def test_its_budget_holds(clerk, provider):
    provider.play(call("balance"))
    assert "limit of 3" in clerk.run("Go on")["error"]


def test_notes_outlive_a_run(clerk, provider):
    provider.play(call("save_note", note="Zoë pays late"), "ok", call("recall_notes"), "ok")
    clerk.output("Note it")
    clerk.output("Recall it")
    assert said(provider.requests[-1])[-1] == ("tool", '["Zoë pays late"]')


def test_an_agent_framework_agent_needs_no_declared_dependency(graft, provider):
    config = {"model_tier": "tier-powerful", "own_tool_scope": ["add"], "tool_scope": ["ask_user"]}
    provider.play(call("add", a=2, b=3), "Five")
    agent = graft.add({"config.json": json.dumps(config), "agents.py": NATIVE})
    assert agent.output("Add") == "Five"
    assert offered(provider.requests[0]) == {"add", "ask_user"}
    assert said(provider.requests[1])[-1] == ("tool", "5")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "def build_agents():\n    import moved_sdk",
            "No module named 'moved_sdk' (at agents.py:2)",
        ),
        ("def build_agents():\n    return []", "agents.py:build_agents gives []"),
        ("def build_agent(): ...", "has no build_agents; did you mean build_agent?"),
    ],
)
def test_a_load_failure_names_its_place(graft, code, cause):
    agent = graft.add({"config.json": '{"skill_repos": []}', "agents.py": code})
    assert cause in agent.run()["error"]
