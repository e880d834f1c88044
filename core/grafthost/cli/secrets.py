"""Commands for secrets."""

import codecs
import sys
from getpass import getpass
from typing import Annotated

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

MAX_BYTES = 1 << 20  # the host's limit is lower
app = Typer(name="secret", help="Set, list, remove and re-seal secrets.", no_args_is_help=True)


@app.command("set")
def set_secret(
    name: str,
    reference: Annotated[
        str | None,
        Option("--from", help="Keep it elsewhere: env://, keyring://, op://, bw:// or bws://."),
    ] = None,
) -> None:
    """Store a secret, read from standard input so that no process list or history shows it."""
    if "=" in name:
        raise GraftError("give only the name here, and the value on standard input")
    body = {"value": _read(name)} if reference is None else {"reference": reference}
    with connect() as host:
        host.put("secrets", name, **body)
    views.say(f"{name} refers to {reference}." if reference else f"Stored {name}.")


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names."""
    with connect() as host:
        page = host.get("secrets")
    if as_json:
        return views.as_json(page)
    rows = (
        (each["name"], each["team"], each["reference"] or "stored", each["created_at"])
        for each in page["items"]
    )
    return views.table(("secret", "team", "value", "set"), rows, "No secrets.")


@app.command("remove")
def remove_secret(name: str) -> None:
    """Remove a secret."""
    with connect() as host:
        host.delete("secrets", name)
    views.say(f"Removed {name}.")


@app.command()
def rotate(
    master: Annotated[bool, Option("--master", help="Replace the master key too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Seal every secret with a new key."""
    with connect() as host:
        done = host.post("keys", "rotations", master=master)
    if as_json:
        return views.as_json(done)
    views.say(f"Values sealed with the new key: {done['resealed']}.")
    if master:
        views.say(f"The master key in {done['master_key']} is new. Back it up.")
    return None


def _read(name: str) -> str:
    if sys.stdin.isatty():
        return getpass(f"{name}: ")
    given = sys.stdin.buffer.read(MAX_BYTES)
    is_wide = given.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's files
    try:
        return given.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError:
        raise GraftError("the value must be UTF-8 text; encode other data as base64") from None
