"""Commands for tokens, webhooks, secrets and grants."""

import secrets
import sys
from getpass import getpass
from typing import Annotated, Any

from typer import Argument, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.client import connect
from grafthost.errors import GraftError

app = Typer()
store = Typer(name="secret", help="Set, list and remove secrets.", no_args_is_help=True)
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


@store.command("set")
def set_secret(name: str) -> None:
    """Store a secret, read from standard input so that no process list or history shows it."""
    value = getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.read()
    with connect() as host:
        host.put("secrets", name, value=value.removeprefix("\ufeff").strip())
    views.say(f"Stored {name}.")


@store.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names."""
    with connect() as host:
        page = host.get("secrets")
    rows = ((each["name"], each["created_at"]) for each in page["items"])
    return views.as_json(page) if as_json else views.table(("secret", "set"), rows, "No secrets.")


@store.command("remove")
def remove_secret(name: str) -> None:
    """Remove a secret."""
    with connect() as host:
        host.delete("secrets", name)
    views.say(f"Removed {name}.")


def _many(help: str, *names: str) -> Any:
    return Option(*names, default_factory=list, show_default=False, help=help)


@app.command()
def grant(
    name: Annotated[str, Argument(metavar="AGENT")],
    host: Annotated[list[str], _many("A host to reach, such as api.example.org.")],
    secret: Annotated[list[str], _many("A stored secret for the door to add.")],
    sent_to: Annotated[list[str], _many("The secret's host. By default, --host.", "--for")],
    also_in: Annotated[list[str], _many("Where it may go beside headers: url or body.")],
    variable: Annotated[list[str], _many("NAME=VALUE, for a setting that is no secret.")],
    agent: Annotated[list[str], _many("Another agent to call.")],
    write: Annotated[bool, Option("--write", help="Writes to the host need no approval.")] = False,
    private: Annotated[
        bool, Option("--private", help="The host's address may be private.")
    ] = False,
    revoke: Annotated[bool, Option("--revoke", help="Take these away instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let an agent reach a host, use a secret or variable, or call an agent."""
    variables = dict(each.partition("=")[::2] for each in variable)
    if not revoke and any("=" not in each for each in variable):
        raise GraftError("--variable takes NAME=VALUE")
    if secret and not (revoke or sent_to or host):
        raise GraftError("say where the secret may be sent, with --for HOST")
    with connect() as client:
        if revoke:
            changed = client.post(
                "agents",
                name,
                "revocations",
                hosts=host,
                secrets=secret,
                variables=list(variables),
                agents=agent,
            )
        else:
            changed = client.post(
                "agents",
                name,
                "grants",
                hosts={each: {"write": write, "private": private} for each in host},
                secrets={each: {"hosts": sent_to or host, "also_in": also_in} for each in secret},
                variables=variables,
                agents=agent,
            )
        (views.as_json if as_json else views.agent)(changed)
