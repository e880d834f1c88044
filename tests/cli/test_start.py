"""A command starts quickly because of what it does not import."""

import subprocess
import sys

HEAVY = {"asyncio", "dulwich", "httpx", "pydantic", "rich", "yaml"}
OF_A_HOST = {"dbos", "docker", "fastapi", "litellm", "sqlalchemy"}
COMMAND = """
import sys
from grafthost.cli.main import app
app(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def imported(graft, *arguments):
    command = [sys.executable, "-c", COMMAND, *arguments]
    done = subprocess.run(
        command, env=graft.environment, capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_imports_no_heavy_library(bare_graft):
    modules = imported(bare_graft, "--help")
    assert ("typer" in modules, modules & (HEAVY | OF_A_HOST)) == (True, set())


def test_a_listing_beside_a_running_host_imports_none_of_the_host(bare_graft):
    modules = imported(bare_graft, "runs")
    assert ("httpx" in modules, modules & {*OF_A_HOST, "dulwich", "yaml"}) == (True, set())
