"""Commands for schedules."""

from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect

app = Typer(name="schedule", help="Add, list and remove schedules.", no_args_is_help=True)


@app.command("add")
def add_schedule(
    agent: str,
    cron: Annotated[str, Argument(help='In quotes, such as "0 9 * * 1-5".')],
    text: Annotated[str, Argument(help="The event's text.")] = "",
    timezone: Annotated[str, Option(help="Such as Europe/Paris.")] = "UTC",
    as_json: AsJson = False,
) -> None:
    """Run an agent at set times."""
    with connect() as host:
        added = host.post("agents", agent, "schedules", cron=cron, text=text, timezone=timezone)
    if as_json:
        return views.as_json(added)
    return views.facts(schedule=added["id"], next=added["next_at"])


@app.command("list")
def list_schedules(agent: str, as_json: AsJson = False) -> None:
    """List an agent's schedules, from its manifest and from the operator."""
    with connect() as host:
        page = host.get("agents", agent, "schedules")
    if as_json:
        return views.as_json(page)
    keys = ("id", "cron", "timezone", "next_at", "origin")
    rows = ([*map(each.get, keys), views.brief(each["text"])] for each in page["items"])
    columns = ("schedule", "cron", "time zone", "next", "from", "text")
    return views.table(columns, rows, "No schedules.")


@app.command("remove")
def remove_schedule(agent: str, id: str) -> None:
    """Remove one of the operator's schedules."""
    with connect() as host:
        host.delete("agents", agent, "schedules", id)
    views.say(f"Removed {id}.")
