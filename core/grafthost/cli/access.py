"""Commands for tokens and webhooks."""

import secrets
import sys
from typing import Annotated

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.client import connect

tokens = Typer(name="token", help="Make, list and revoke API tokens.", no_args_is_help=True)
hooks = Typer(name="hook", help="Add, list and remove webhooks.", no_args_is_help=True)


@tokens.command("create")
def create_token(
    role: Annotated[str, Option(help="admin, reviewer, caller or viewer.")],
    name: Annotated[str, Option(help="Who holds it. Decisions are recorded under this name.")],
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    with connect() as host:
        issued = host.post("tokens", name=name, role=role)
    return views.as_json(issued) if as_json else print(issued["token"])


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens."""
    with connect() as host:
        page = host.get("tokens")
    rows = ((each["id"], each["name"], each["role"]) for each in page["items"])
    return (
        views.as_json(page)
        if as_json
        else views.table(("token", "name", "role"), rows, "No tokens.")
    )


@tokens.command("revoke")
def revoke_token(id: str) -> None:
    """Revoke a token by its id."""
    with connect() as host:
        host.delete("tokens", id)
    views.say(f"Revoked {id}.")


@hooks.command("add")
def add_hook(
    agent: str,
    source: Annotated[str, Option(help="The kind of sender.")] = "github",
    events: Annotated[
        list[str] | None,
        Option("--event", help="Only this event, such as issues.opened. Repeatable."),
    ] = None,
    secret_stdin: Annotated[
        bool, Option("--secret-stdin", help="Read the secret, instead of making one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give an agent a webhook, and print its path and secret."""
    secret = sys.stdin.readline().rstrip("\r\n") if secret_stdin else secrets.token_hex(32)
    with connect() as host:
        hook = host.post("agents", agent, "hooks", source=source, secret=secret, events=events)
    made = {} if secret_stdin else {"secret": secret}
    return (
        views.as_json(hook | made)
        if as_json
        else views.facts(path=hook["path"], url=hook["url"], **made)
    )


@hooks.command("list")
def list_hooks(agent: str, as_json: AsJson = False) -> None:
    """List an agent's webhooks."""
    with connect() as host:
        page = host.get("agents", agent, "hooks")
    rows = (
        (each["id"], each["source"], ", ".join(each["events"]) or "all") for each in page["items"]
    )
    return (
        views.as_json(page)
        if as_json
        else views.table(("hook", "source", "events"), rows, "No hooks.")
    )


@hooks.command("remove")
def remove_hook(id: str) -> None:
    """Remove a webhook by its id."""
    with connect() as host:
        host.delete("hooks", id)
    views.say(f"Removed {id}.")
