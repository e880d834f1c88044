"""The command that says what is wrong with a host."""

from contextlib import suppress
from pathlib import Path

from typer import Exit, Typer

from grafthost.cli import remotes, views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect, require_linux, running_host
from grafthost.cli.views import Json
from grafthost.common import paths
from grafthost.errors import Unavailable

STYLES = {"ok": "green", "warning": "yellow", "failed": "red"}
app = Typer()


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the disk, database, keys, sandboxes, git remotes and models. Each model gets a call."""
    home = paths.home()
    found = ([] if remotes.current() else _obstacles(home)) or _ask_the_host()
    if as_json:
        views.as_json({"items": found})
    for each in () if as_json else found:
        views.say(f"{each['status']:9}", STYLES[each["status"]], end="")
        views.say(f"{each['area']:10}{each['said']}".replace("\n", "\n" + " " * 19))
        if each["mend"]:
            views.say(f"{'':19}To mend it: {each['mend']}", "bold")
    raise Exit(1 if any(each["status"] == "failed" for each in found) else 0)


def _ask_the_host() -> list[Json]:
    try:
        with connect() as host:
            found: list[Json] = host.post("doctor")["items"]
            return found
    except Unavailable as error:
        mend = "run `graft doctor` on the host's own machine, and read its log"
        return [{"area": "host", "status": "failed", "said": str(error), "mend": mend}]


def _obstacles(home: Path) -> list[Json]:
    require_linux()
    with suppress(OSError):  # the check of the disk says why
        if running_host(home):
            return []
    from grafthost.checkups import machine

    return [each.model_dump() for each in machine.obstacles(home)]
