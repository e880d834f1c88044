"""The command that shows what has been spent."""

from typing import Annotated

from typer import Argument, Typer

from grafthost.budgets.amounts import MEASURES, figure
from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.cli.views import Json

app = Typer()


@app.command()
def budgets(agent: Annotated[str | None, Argument()] = None, as_json: AsJson = False) -> None:
    """Show today's and this month's spending on models, against each budget."""
    with connect() as host:
        page = host.get("budgets", agent=agent)
    if as_json:
        return views.as_json(page)
    rows = (
        (_holder(each), each["period"], *(_share(each, measure) for measure in MEASURES))
        for each in page["items"]
    )
    views.table(("budget", "period", *MEASURES), rows, "No budgets.")
    for each in page["items"]:
        if each["waiting"]:
            runs = "1 run waits" if each["waiting"] == 1 else f"{each['waiting']} runs wait"
            views.say(f"{runs} for {_holder(each)}: graft review {each['approval_id']}", "yellow")
    return None


def _holder(budget: Json) -> str:
    return budget["agent"] or f"team {budget['team']}"


def _share(budget: Json, measure: str) -> str:
    return " of ".join(_brief(measure, budget[name][measure]) for name in ("spent", "limit"))


def _brief(measure: str, value: float) -> str:
    if measure == "dollars":
        return figure(measure, value).removesuffix(".00")
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{round(value / size, 1):g}{letter}"
    return f"{value:.0f}"
