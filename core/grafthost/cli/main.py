"""The `graft` command."""

import logging
import os
import sys
from io import TextIOWrapper
from typing import Annotated

from typer import Exit, Option, Typer

from grafthost.cli import (
    agents,
    apply,
    audit,
    backups,
    budgets,
    chat,
    doctor,
    evals,
    goals,
    grants,
    heartbeat,
    hooks,
    issues,
    login,
    mcp,
    memory,
    pages,
    review,
    runs,
    schedules,
    secrets,
    signals,
    steering,
    tokens,
    views,
)
from grafthost.cli.connection import require_linux, sparing_the_collector
from grafthost.common import paths
from grafthost.errors import GraftError, exit_code

app = Typer(
    name="graft",
    help="Hosts agents that live in git repos, and repairs them with your approval.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def choose_team(
    team: Annotated[str | None, Option(help="Act in this team, as GRAFT_TEAM does.")] = None,
) -> None:
    if team is not None:
        os.environ["GRAFT_TEAM"] = team


@app.command()
def demo(
    yes: Annotated[bool, Option("--yes", help="Approve the patch without asking.")] = False,
) -> None:
    """Show the whole story on local repos, with no key and no service."""
    require_linux()
    from grafthost.cli.demo import tell_story

    raise Exit(tell_story(yes))


@app.command()
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
) -> None:
    """Run the host."""
    require_linux()
    with sparing_the_collector():
        from grafthost.web import server
    server.serve(paths.home(), host, port, pages.announce)


for commands in (
    agents.app,
    runs.app,
    goals.app,
    chat.app,
    signals.app,
    steering.app,
    review.app,
    budgets.app,
    grants.app,
    secrets.app,
    memory.app,
    mcp.app,
    tokens.app,
    hooks.app,
    schedules.app,
    issues.app,
    heartbeat.app,
    audit.app,
    evals.app,
    login.app,
    pages.app,
    apply.app,
    doctor.app,
    backups.app,
):
    app.add_typer(commands)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows has a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    views.log_to_stderr(logging.WARNING, "%(message)s")
    try:
        app()
    except (GraftError, OSError) as error:
        views.say(f"graft: {error}", "red", to=views.err)
        sys.exit(exit_code(error.status) if isinstance(error, GraftError) else 1)
