"""Other hosts' files, read into a manifest."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.errors import GraftError
from grafthost.repos import manifest
from grafthost.repos.conventions import commandcenter, langgraph
from grafthost.repos.sources import Source
from tests.support.repos import write

CONFIG = {
    "name": "Réconcilier",
    "icon": "Bot",
    "tool_scope": None,
    "model_tier": "tier-powerful",
    "execution_budget": {"max_runtime_seconds": 60, "max_llm_calls": 5, "max_tool_calls": 9},
    "integrations": ["ClickUp ", "anthropic"],
    "optional_integrations": ["octoprint"],
    "skill_repos": ["skill-gtd", "others/skill-crm@v2"],
    "mcp_servers": {
        "docs": {"type": "http", "url": "https://d.example/mcp", "headers": {"x": "${DOCS_TOKEN}"}}
    },
    "triggers": [{"cron": "0 9 * * 1", "prompt": "Résumé"}, {"source": "gitea"}, "sometimes"],
    "webhook_routes": [{"source": "clickup", "event_type": "taskCreated"}],
}
COMMANDCENTER = {
    "config.json": json.dumps(CONFIG, indent=2, ensure_ascii=False),
    "agents.py": "def build_agents(): ...\n",
    ".env.example": "OCTOPRINT_URL=\nOCTOPRINT_API_KEY=\nOTHER=\n",
}
GRAPHS = {"first": "./a.py:graph", "agent": {"path": "./src/café b.py:graph"}}
LANGGRAPH = {
    "langgraph.json": json.dumps(
        {"graphs": GRAPHS, "dependencies": [".", "./app", "tavily-python"], "env": ".env"},
        indent=2,
        ensure_ascii=False,
    ),
    ".env.example": "TAVILY_API_KEY=\n# UNUSED=\nOPENAI_API_KEY=\n",
}
ADK = {"weather/agent.py": "root_agent = Agent()\n"}
POETRY = {
    "pyproject.toml": '[tool.poetry]\nname = "My Agent"\nversion = "2"\n'
    '[tool.poetry.plugins."grafthost.agents"]\nmain = "agent"\n'
}
SAVES = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
}


def read(folder, files, url="https://forge.example/team/agent.git", entry=None):
    return manifest.read(write(folder, files), Source(url=url, entry=entry), is_skill=False)


def test_config_json_becomes_options(tmp_path):
    found = read(tmp_path, COMMANDCENTER)
    options = found.options
    assert (options.model, options.timeout) == ("powerful", 60)
    assert (options.model_calls, options.tool_calls) == (5, 9)
    assert options.secrets == ["CLICKUP_API_TOKEN", "OCTOPRINT_API_KEY", "DOCS_TOKEN"]
    assert options.variables == ["CLICKUP_WORKSPACE_ID", "OCTOPRINT_URL"]
    assert options.hosts == ["api.clickup.com"]
    assert options.skills == [
        "https://forge.example/team/skill-gtd",
        "https://forge.example/others/skill-crm@v2",
    ]
    assert options.mcp["docs"].url == "https://d.example/mcp"
    assert [(each.cron, each.text) for each in options.schedules] == [("0 9 * * 1", "Résumé")]
    assert [route.source for route in found.convention.webhook_routes] == ["clickup", "gitea"]
    integration, trigger = found.convention.notes
    assert "'octoprint'" in integration
    assert "trigger 3" in trigger


def test_a_skill_is_found_beside_an_ssh_remote(tmp_path):
    skills = read(tmp_path, COMMANDCENTER, "git@forge.example:team/agent.git").options.skills
    assert skills == ["git@forge.example:team/skill-gtd", "git@forge.example:others/skill-crm@v2"]


def test_tool_graft_adds_to_another_format(tmp_path):
    ours = {"pyproject.toml": '[tool.graft]\nmodel = "fast"\nhosts = ["printer.example"]'}
    options = read(tmp_path, COMMANDCENTER | ours).options
    assert (options.model, options.timeout) == ("fast", 60)
    assert options.hosts == ["api.clickup.com", "printer.example"]


def test_langgraph_json(tmp_path):
    found = read(tmp_path, LANGGRAPH)
    assert found.entry == "src/café b.py:graph"
    assert found.implied_dependencies == ["langgraph", "tavily-python"]
    assert (found.convention.folders, found.options.secrets) == (["app"], ["TAVILY_API_KEY"])
    assert read(tmp_path, {}, entry="first").entry == "a.py:graph"
    with pytest.raises(GraftError, match="did you mean 'first'"):
        read(tmp_path, {}, entry="frist")


def test_adk_s_root_agent(tmp_path):
    found = read(tmp_path, ADK)
    assert (found.entry, found.implied_dependencies) == ("weather/agent.py", ["google-adk"])
    with pytest.raises(GraftError, match=r"--entry: news/agent\.py:root_agent, weather/agent\.py"):
        read(tmp_path, {"news/agent.py": "from .team import root_agent"})
    assert read(tmp_path, {}, entry="news.agent:root_agent").convention.folders == ["news"]


def test_poetry_names_the_project_and_its_entry_points(tmp_path):
    project = read(tmp_path, POETRY).project
    assert (project.name, project.version) == ("My-Agent", "2")
    assert project.entry_points == {"grafthost.agents": {"main": "agent"}}


def test_entry_points_come_before_any_convention(tmp_path):
    assert read(tmp_path, POETRY | ADK | {"langgraph.json": "{"}).entry is None


def test_an_unrelated_config_json_is_left_alone(tmp_path):
    files = {"config.json": "// notes", "agents.py": "", "instructions.md": "Hi"}
    assert read(tmp_path, files).convention is None


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
@pytest.mark.parametrize("files", [COMMANDCENTER, LANGGRAPH, ADK, POETRY])
def test_files_as_people_save_them(tmp_path, files, save):
    saved = {name: save(text) for name, text in files.items()}
    assert read(tmp_path / "Mes dépôts", saved) == read(tmp_path / "clean", files)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.json", '{"skil_repos": []}', "did you mean 'skill_repos'"),
        ("config.json", '{"modelTier": "tier-fast"}', "did you mean 'model_tier'"),
        (
            "config.json",
            '{"execution_budget": {"max_llm_call": 1}}',
            "did you mean 'max_llm_calls'",
        ),
        ("config.json", '{"execution_budget": {"max_tool_calls": 0}}', "greater than 0"),
        ("config.json", '{\n"name": "a",\n}', "config.json is not valid JSON: .* line 3"),
        ("config.json", '{"mcp_servers": {"a": {}}}', "a command or a url"),
        ("config.json", '{"triggers": [{"cron": "daily"}]}', "'daily' is not a cron"),
        ("config.json", "[]", "must be a JSON object"),
        ("langgraph.json", '{"graph": {}}', "did you mean 'graphs'"),
        ("langgraph.json", '{"graphs": {"a": "../a.py:graph"}}', "inside the repo"),
        ("langgraph.json", '{"graphs": {"a": "./a.ts:graph"}}', "must read"),
        ("pyproject.toml", '[tool.graft]\ninput = { a = "paylod.a" }', "did you mean 'payload'"),
        (
            "pyproject.toml",
            '[tool.graft]\nschedules = [{ cron = "0 9 * * *", timezone = "Europe/Pariss" }]',
            "did you mean 'Europe/Paris'",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, name, text, cause):
    with pytest.raises(GraftError, match=cause):
        read(tmp_path, {"agents.py": "build_agents", name: text})


KEYS = st.sampled_from(
    [*commandcenter.Config.model_fields, *langgraph.Config.model_fields, "cron", "url", "path"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(
    st.sampled_from(["config.json", "langgraph.json"]), st.dictionaries(KEYS, VALUES, max_size=2)
)
def test_any_json_is_read_or_explained(name, document):
    with tempfile.TemporaryDirectory() as folder, suppress(GraftError):
        files = {"agents.py": "build_agents", name: json.dumps(document)}
        assert read(Path(folder).resolve(), files).entry


def test_a_lone_example_gets_its_framework_and_nothing_else(tmp_path):
    files = {"hello.py": "import requests\nfrom agents import Agent\n"}
    assert read(tmp_path, files, entry="hello:agent").implied_dependencies == ["openai-agents"]
    assert read(tmp_path, {"requirements.txt": ""}, entry="hello:agent").implied_dependencies == []
