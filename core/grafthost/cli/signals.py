"""Commands for the log and alerts."""

import json
import time
from typing import Annotated

from typer import Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError, Unavailable
from grafthost.signals.logs import as_text

POLL_SECONDS = 0.5
PAGE = 1000
_STYLES = {"warning": "yellow", "error": "red", "critical": "red"}
AgentName = Annotated[str | None, Option(help="Only this agent's.")]
app = Typer()


@app.command()
def logs(
    follow: Annotated[bool, Option("--follow", "-f", help="Go on as new lines come.")] = False,
    agent: AgentName = None,
    run: Annotated[str | None, Option(help="Only this run's, or this repair's.")] = None,
    limit: Annotated[int, Option(min=1, max=PAGE, help="How many earlier lines.")] = 100,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Show what the hosts and their runs have been doing, oldest first."""
    with connect() as host:
        page = host.get("logs", agent=agent, run=run, limit=limit)
        if agent and not page["items"]:
            host.get("agents", agent)  # which names the nearest, if it is misspelt
        while True:
            for line in page["items"]:
                if as_json:
                    print(json.dumps(line), flush=True)
                else:
                    views.say(as_text(line), _STYLES.get(line["level"], ""))
            if not follow:
                return
            if len(page["items"]) < PAGE:
                time.sleep(POLL_SECONDS)
            page = host.get("logs", agent=agent, run=run, limit=PAGE, after=page["next"])


@app.command()
def alerts(
    agent: AgentName = None,
    test: Annotated[bool, Option("--test", help="Send that agent's owner one now.")] = False,
    limit: int = 20,
    as_json: AsJson = False,
) -> None:
    """List what agents' owners were told, newest first."""
    if test:
        return _try_out(agent, as_json)
    with connect() as host:
        page = host.get("alerts", agent=agent, limit=limit)
    if as_json:
        return views.as_json(page)
    rows = (
        (
            each["created_at"][:19].replace("T", " "),
            each["agent"] or f"the team {each['team']}",
            each["kind"],
            each["status"],
            "\n".join(filter(None, (views.brief(each["message"]), each["error"]))),
        )
        for each in page["items"]
    )
    return views.table(("time (UTC)", "agent", "kind", "status", "message"), rows, "No alerts.")


def _try_out(agent: str | None, as_json: bool) -> None:
    if not agent:
        raise GraftError("--test needs --agent, whose policy says where alerts go")
    with connect() as host:
        alert = host.post("agents", agent, "alerts")
    if as_json:
        views.as_json(alert)
    elif alert["reached"]:
        views.say(f"It reached: {', '.join(alert['reached'])}")
    if alert["status"] != "sent":
        nowhere = "it has nowhere to go: set `policy.alerts.webhook` or `policy.alerts.email`"
        raise Unavailable("alert", alert["error"] or nowhere)
