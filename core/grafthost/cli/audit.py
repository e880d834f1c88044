"""Commands for the audit log."""

import json
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

app = Typer(name="audit")


@app.callback(invoke_without_command=True)
def list_acts(
    context: Context,
    actor: Annotated[str | None, Option(help="Who did it.")] = None,
    action: Annotated[str | None, Option(help="Such as agent.add.")] = None,
    subject: Annotated[str | None, Option(help="The name or id of what it was done to.")] = None,
    limit: int = 50,
    as_json: AsJson = False,
) -> None:
    """List who did what, newest first, or verify or export the log."""
    if context.invoked_subcommand:
        return None
    with connect() as host:
        page = host.get("audit", actor=actor, action=action, subject=subject, limit=limit)
    if as_json:
        return views.as_json(page)
    return views.say("\n".join(map(_line, page["items"])) or "Nothing was recorded.")


@app.command()
def verify(
    file: Annotated[Path | None, Argument(help="An export. By default, the host's log.")] = None,
    key: Annotated[str | None, Option(help="For a file: what `graft audit key` prints.")] = None,
    checkpoint: Annotated[str | None, Option(help="One that an earlier check printed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Look for an edit, a gap or a cut-off end. A file needs no host."""
    if file:
        verdict = _verify_file(file, key or "", checkpoint)
    elif key:
        raise GraftError("--key is for a file; first: graft audit export FILE")
    else:
        with connect() as host:
            verdict = host.get("audit", "verdict", checkpoint=checkpoint)
    if as_json:
        views.as_json(verdict)
    elif verdict["ok"]:
        views.say("The log is whole." if verdict["entries"] else "The log is empty.", "green")
        views.facts(**{name: value for name, value in verdict.items() if name != "ok"})
    else:
        views.say("\n".join(["The log does not verify:", *verdict["problems"]]), "red")
    raise Exit(0 if verdict["ok"] else 1)


@app.command()
def export(file: Path) -> None:
    """Write the whole log to a file, which anyone with the public key can verify."""
    with connect() as host:
        file.write_bytes(host.download("audit", "export"))
    views.say(f"Wrote {file}.")


@app.command()
def key() -> None:
    """Print the public key that the log and decisions are signed with."""
    with connect() as host:
        print(host.get("audit", "key")["public_key"])


def _line(act: views.Json) -> str:
    """Not a table's row, which would be cut to fit. No text in it can pass for another line."""
    from grafthost.common.teams import DEFAULT_TEAM  # pydantic

    team = f" in {act['team']}" if act["team"] not in (None, DEFAULT_TEAM) else ""
    details = (
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in act["details"].items()
        if value is not None
    )
    words = [
        f"{act['at'][:19]}Z",
        f"{act['actor']}{team}:",
        act["action"],
        act["subject"],
        *details,
    ]
    return " ".join(" ".join(words).splitlines())


def _verify_file(file: Path, key: str, checkpoint: str | None) -> views.Json:
    from grafthost.ledger import chain  # slow to import

    if not re.fullmatch(r"[0-9a-fA-F]{64}", key.strip()):
        raise GraftError("give --key the 64 characters that `graft audit key` prints on the host")
    if checkpoint and not re.fullmatch(chain.CHECKPOINT, checkpoint):
        raise GraftError("a checkpoint reads NUMBER:DIGEST, as `graft audit verify` prints it")
    with file.open("rb") as lines:
        return chain.verify(chain.exported(lines), key.strip(), checkpoint).model_dump()
