"""`graft heartbeat`."""

from typing import Annotated

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect

app = Typer()


@app.command()
def heartbeat(
    send: Annotated[
        bool, Option("--send", help="If a flag is new, ask the model and send a brief.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the team's agents and watchlist now, and show the latest brief."""
    with connect() as host:
        reading = host.post("heartbeat") if send else host.get("heartbeat")
    if as_json:
        return views.as_json(reading)
    for flag in reading["flags"]:
        views.say("new   " if flag["is_new"] else "told  ", "bold", end="")
        views.say(flag["text"])
    if not reading["flags"]:
        views.say("Nothing is flagged.")
    if send and not reading["was_sent"]:
        views.say("Nothing is new, so no brief was sent.")
    if brief := reading["brief"]:
        views.say("")
        views.facts(
            last_brief=f"{brief['at']}, {views.usage(brief['usage'])}",
            facts=not reading["was_sent"] and "\n".join(each["text"] for each in brief["flags"]),
            model=brief["reflection"],
            suggested="\n".join(
                f"{each['run']} for {each['repo']}: {each['text']}" for each in brief["goals"]
            ),
            notes="\n".join(brief["notes"]),
        )
        views.say("")
    return views.facts(next_beat=reading["next_at"] or "none; `heartbeat.cron` schedules them")
