"""Commands for API tokens."""

import re
from typing import Annotated

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
app = Typer(name="token", help="Make, list and revoke API tokens.", no_args_is_help=True)


@app.command("create")
def create_token(
    role: Annotated[str, Option(help="admin, reviewer, caller or viewer.")],
    name: Annotated[str, Option(help="Who holds it. Decisions are recorded under this name.")],
    team: Annotated[str | None, Option(help="By default, every team that you reach.")] = None,
    expires: Annotated[str | None, Option(help="After how long: 30m, 12h, 90d.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    seconds = None if expires is None else _seconds(expires)
    with connect() as host:
        issued = host.post("tokens", name=name, role=role, team=team, expires_in=seconds)
    if issued["expires_at"]:
        views.say(f"It expires at {_expiry(issued)}.", to=views.err)
    return views.as_json(issued) if as_json else print(issued["token"])


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens."""
    with connect() as host:
        page = host.get("tokens")
    rows = (
        (each["id"], each["name"], each["role"], each["team"] or "all", _expiry(each))
        for each in page["items"]
    )
    return (
        views.as_json(page)
        if as_json
        else views.table(("token", "name", "role", "team", "expires"), rows, "No tokens.")
    )


@app.command("revoke")
def revoke_token(id: str) -> None:
    """Revoke a token by its id."""
    with connect() as host:
        host.delete("tokens", id)
    views.say(f"Revoked {id}.")


def _seconds(duration: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,9})([smhd])", duration)):
        raise GraftError("--expires takes a number and a unit, such as 30m, 12h or 90d")
    return int(found[1]) * _SECONDS[found[2]]


def _expiry(token: views.Json) -> str:
    return f"{token['expires_at'][:16].replace('T', ' ')} UTC" if token["expires_at"] else "never"
