"""Commands that hold an agent back, or hold it to one commit."""

from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import views
from grafthost.cli.connection import connect

Name = Annotated[str, Argument(metavar="AGENT")]
app = Typer()


@app.command()
def pause(name: Name) -> None:
    """Start no more of an agent's runs. Its events are kept."""
    with connect() as host:
        host.put("agents", name, "pause")
    views.say(f"Paused. Events are kept until: graft resume {name}")


@app.command()
def resume(name: Name) -> None:
    """Run a paused agent's events."""
    with connect() as host:
        host.delete("agents", name, "pause")
    views.say(f"Resumed {name}.")


@app.command()
def pin(
    name: Name,
    ref: Annotated[
        str | None, Argument(help="A commit, tag or branch; by default the last good commit.")
    ] = None,
    off: Annotated[bool, Option("--off", help="Follow the branch again.")] = False,
) -> None:
    """Serve one commit, whatever is pushed."""
    with connect() as host:
        if off:
            host.delete("agents", name, "pin")
            return views.say(f"{name} follows its branch again.")
        commit = views.short(host.put("agents", name, "pin", ref=ref)["last_good"])
    return views.say(f"{commit} serves until: graft pin {name} --off")
