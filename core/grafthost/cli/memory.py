"""The command for what an agent remembers."""

from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

app = Typer()


@app.command()
def memory(
    agent: str,
    query: Annotated[str, Argument(help="Words to look for. Without them, the newest.")] = "",
    kind: Annotated[str | None, Option(help="episode, lesson or note.")] = None,
    thread: Annotated[str | None, Option(help="Only what this thread can recall.")] = None,
    limit: int = 20,
    forget: Annotated[str | None, Option(metavar="ID", help="Forget one memory.")] = None,
    forget_thread: Annotated[
        str | None, Option(metavar="THREAD", help="Forget its history, episodes and notes.")
    ] = None,
    forget_all: Annotated[bool, Option("--forget-all", help="Forget everything.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search what an agent remembers, or have it forget."""
    forgettings = (forget is not None) + (forget_thread is not None) + forget_all
    if forgettings + bool(query or kind or thread) > 1:
        raise GraftError("give a search, or one of --forget, --forget-thread and --forget-all")
    path = ("agents", agent, "memories")
    with connect() as host:
        if forgettings:
            done = host.post(
                *path, "forget", id=forget, thread=forget_thread, everything=forget_all
            )
            return views.as_json(done) if as_json else views.say(f"Forgot {done['count']}.")
        page = host.get(*path, query=query, kind=kind, thread=thread, limit=limit)
    if as_json:
        return views.as_json(page)
    rows = (
        (
            each["id"],
            each["kind"] + " (suspect)" * bool(each["suspicion"]),
            views.brief(each["text"]),
        )
        for each in page["items"]
    )
    return views.table(("memory", "kind", "text"), rows, "No memories.")
