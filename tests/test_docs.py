"""The manual names all that the product has, and its examples work."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import typer

from grafthost import hookspecs
from grafthost.cli.main import app
from grafthost.common.formats import Strict, validate
from grafthost.critics import Change
from grafthost.declarations.shapes import Declaration
from grafthost.graphs.graph import Workflow
from grafthost.repos.options import Options
from grafthost.settings import Settings
from grafthost.settings.forges import ForgeSettings
from grafthost.web import api
from tests.support import goals, repos
from tests.support.host import Graft
from tests.support.models import call
from tests.test_plugins import host_with_plugin

ROOT = Path(__file__).parents[1]
PAGES = {
    str(file.relative_to(ROOT)): file.read_text()
    for file in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def page(name):
    return PAGES[f"docs/{name}.md"]


def blocks(text, language):
    return [code for each, code in BLOCK.findall(text) if each == language]


def file_name(code):
    """An example that is a whole file names it in its first line."""
    return found[1] if (found := re.match(r"# (\S+\.\w+)\n", code)) else None


def files(name):
    return {file_name(code): code for _, code in BLOCK.findall(page(name)) if file_name(code)}


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Strict):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def commands(group, prefix="graft"):
    for name, command in group.commands.items():
        options = [each for param in command.params for each in param.opts if each[:2] == "--"]
        yield f"{prefix} {name}", set(options)
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")


def links(name):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", PAGES[name]):
        path, _, anchor = link.partition("#")
        yield ((ROOT / name).parent / path).resolve() if path else ROOT / name, anchor


def anchors(file):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", file.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


COMMANDS = dict(commands(typer.main.get_command(app)))
ROUTES = [route for router in api.ROUTERS for route in router.routes]
NAMES = {
    "plugins": [name for name in vars(hookspecs) if name.startswith("graft_")],
    "reference/settings": list(keys(Settings)),
    "reference/agents": list(keys(Options)),
    "reference/repairs": list(keys(ForgeSettings)),
    "reference/api": [f"{method} {route.path}" for route in ROUTES for method in route.methods],
}


@pytest.mark.parametrize("name", NAMES)
def test_every_setting_hook_and_route_is_on_its_page(name):
    missing = [each for each in NAMES[name] if not re.search(f"`{re.escape(each)}[`(]", page(name))]
    assert missing == []


def test_every_command_and_option_is_documented():
    text = page("reference/commands")
    for short, options in re.findall(r"`([A-Z]+)` stands for\s`(.*?)`", text):
        text = text.replace(f" {short}", f" {options}")
    for command, options in COMMANDS.items():
        usage = " ".join(re.findall(rf"`{command}\b[^`]*`", text))
        assert usage, command
        assert options - {"--json", *re.findall(r"--[\w-]+", usage)} == set(), command


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_in_examples_exist(name):
    script = "\n".join(blocks(PAGES[name], "sh")).replace("\\\n", "")
    for line in re.findall(r"^graft [a-z][^#|\n]*", script, re.MULTILINE):
        words = shlex.split(line)
        options = COMMANDS.get(" ".join(words[:3]), COMMANDS[" ".join(words[:2])])
        assert {each for each in words if each[:2] == "--"} <= {"--help", *options}, line


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in links(name):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name}#{anchor}"


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("docs/reference.md", "docs/reference")]
)
def test_every_page_is_in_an_index(index, folder):
    assert {*(ROOT / folder).glob("*.md")} - {file for file, _ in links(index)} == set()


def test_every_toml_example_is_valid():
    models = tomllib.loads(files("operating")["graft.toml"])  # which other examples name
    for code in chain.from_iterable(blocks(text, "toml") for text in PAGES.values()):
        name, table = file_name(code), tomllib.loads(code)
        if name == "pyproject.toml" or "tool" in table:
            validate(Options, table.get("tool", {}).get("graft", {}), code)
        elif model := {"workflow.toml": Workflow, "fleet.toml": Declaration}.get(name):
            validate(model, table, code)
        elif name in (None, "graft.toml"):
            validate(Settings, models | table, code)


def test_the_readme_leads_from_graft_new_to_a_first_webhook(tmp_path):
    graft = Graft(tmp_path).without_docker()  # with no model, and not yet serving
    author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
    script = re.sub(r" +#.*", "", blocks(PAGES["README.md"], "sh")[1]).replace("~", str(tmp_path))
    activate, *lines, serve = script.replace(" && ", "\n").splitlines()
    assert (activate, serve) == (". .venv/bin/activate", "graft serve")
    folder, ids, printed = ROOT, {}, ""
    for line in lines:
        match [ids.get(word, word) for word in shlex.split(line)]:
            case ["export", assignment]:
                graft.environment.update([assignment.split("=", 1)])
            case ["cd", folder]:
                pass
            case ["git", *arguments]:
                subprocess.run(["git", *author, *arguments], cwd=folder, check=True)
            case [program, *arguments]:
                assert program == "graft"
                printed = graft.cli(*arguments, cwd=folder).stdout
                ids |= {kind.upper(): id for id, kind in re.findall(r"((hook|run)_\w+)", printed)}
    assert "succeeded" in printed
    assert '{"label": "bug"}' in printed


def test_the_example_agent_passes_its_test_and_runs(graft, provider):
    agent = graft.add(files("agents"))
    check = json.loads(graft.cli("check", agent.remote.url, "--json").stdout)
    assert check["ok"]
    assert "1 passed" in json.dumps(check["tests"])
    provider.play(call("owner_of", area="export"), "data")
    assert agent.resume(agent.run("The export crashes"))["output"] == {"team": "data"}
    assert provider.requests[-1]["messages"][-1]["content"] == "data"


def test_the_example_eval_passes(graft):
    template = ROOT / "plugin_templates/declarative-agent"
    agent = graft.add(
        {file.name: file.read_text() for file in template.iterdir() if file.is_file()}
        | files("reference/tests")
        | {"test_evals.py": blocks(page("reference/tests"), "python")[0]}
    )
    assert "1 passed" in graft.cli("check", agent.remote.url).stdout


def test_the_example_workflow_and_client_run(graft, provider):
    support = graft.add(repos.agent("return f'Sorry about: {event.text}'"))
    steps = files("goals")["workflow.toml"].replace('"support"', f'"{support.name}"')
    workflow = graft.add({"workflow.toml": steps})
    workflow.grant(agents=[support.name])
    provider.play('{"is_bug": true}')
    run = workflow.start("It crashes")
    goals.go_on(graft, run)
    assert goals.ended(graft, run)["output"] == "Sorry about: It crashes"

    example = blocks(page("triggers"), "python")[0].replace("triage", support.name)
    check = "import sys; assert not {'pydantic', 'sqlalchemy', 'typer'} & {*sys.modules}"
    token = graft.post("tokens", name="shop", role="caller")["token"]
    variables = {"GRAFT_URL": graft.url, "GRAFT_TOKEN": token}
    printed = subprocess.check_output([sys.executable, "-c", f"{example}\n{check}"], env=variables)
    assert printed.startswith(b"succeeded Sorry about: The export")


def test_the_example_plugin_works(tmp_path, provider):
    example = files("plugins")
    entry_points = tomllib.loads(example["pyproject.toml"])["project"]["entry-points"]
    assert entry_points == {"grafthost.plugins": {"house_rules": "house_rules"}}
    graft = host_with_plugin(tmp_path, example["house_rules.py"])
    graft.environment["GRAFT_MODEL_LIST"] = json.dumps([provider.deployment("balanced")])
    with graft:
        source = repos.agent("return host.ask(event.text)", top="import acme_sdk")
        agent = graft.add(source | {"acme.py": ""})
        assert agent.proposal()["proposed_by"] == "the rule old_sdk"
        run = agent.resume(agent.run("Who is E123456?"))
        assert run["output"].endswith("Who is E123456?")
        assert re.search(r"is STAFF_\w{10}\?", provider.requests[-1]["messages"][-1]["content"])

    plugin = {}
    exec(example["house_rules.py"], plugin)
    (critic,) = plugin["graft_critics"]()
    change = Change(None, None, ["agent.py", "billing/rates.py"], [], None)
    assert [each.blocks for each in critic(change)] == [True]
