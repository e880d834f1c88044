"""The manual names all that the product has, and its examples work."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from grafthost import hookspecs
from grafthost.cli.main import app
from grafthost.formats import Strict
from grafthost.repos.options import Options
from grafthost.settings import Settings
from grafthost.web import api
from tests.support import repos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(file.read_text() for file in PAGES)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Strict):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def commands(group, prefix):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield (
                f"{prefix} {name}",
                [
                    option
                    for each in command.params
                    for option in each.opts
                    if option.startswith("--")
                ],
            )


NAMES = {
    "host": [*keys(Settings), *(name for name in vars(hookspecs) if name.startswith("graft_"))],
    "agents": list(keys(Options)),
    "api": [
        f"{method} {route.path}"
        for router in api.ROUTERS
        for route in router.routes
        for method in route.methods
    ],
}


@pytest.mark.parametrize("name", NAMES)
def test_every_setting_hook_and_route_is_documented(name):
    assert [each for each in NAMES[name] if not re.search(f"`{re.escape(each)}[`(]", MANUAL)] == []


def test_every_command_and_option_is_documented():
    for command, options in commands(typer.main.get_command(app), "graft"):
        usage = " ".join(re.findall(rf"`{command}\b[^`]*`", MANUAL))
        assert usage, command
        assert [option for option in options if option != "--json" and option not in usage] == []


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    links = re.findall(r"\]\((?!http)([^)#]+)", file.read_text())
    assert [link for link in links if not (file.parent / link).exists()] == []


def test_the_readmes_commands_work(graft, provider, tmp_path):
    provider.play("Bug")
    for line in blocks((ROOT / "README.md").read_text(), "sh")[1].splitlines():
        done = graft.cli(*shlex.split(line)[1:], cwd=tmp_path)
    assert done.stdout == '{"label": "bug"}\n'


def test_the_example_settings_load(tmp_path):
    repos.write(tmp_path, {"graft.toml": blocks(page("reference/models"), "toml")[0]})
    assert [each.model_name for each in Settings.load(tmp_path).model_list] == [
        "balanced",
        "fast",
        "vectors",
    ]
