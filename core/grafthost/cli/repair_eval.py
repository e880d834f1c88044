"""`graft eval repair`: measures Graft on a real host in a temporary home."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from typer import Exit

from grafthost.cli import views
from grafthost.cli.connection import Client, connect, require_linux
from grafthost.common import paths
from grafthost.errors import GraftError

_STYLES = {"fixed": "green", "reverted": "yellow", "gave_up": "", "wrong": "red"}


def measure(model: str | None, only: str, as_json: bool) -> NoReturn:
    """Repair repos that were broken on purpose, and check how they behave afterwards."""
    require_linux()
    from grafthost.repair_eval import breakages, repairs, scores

    cases, results = breakages.load(only), []
    width = max(len(case.name) for case in cases)
    with _own_host(model) as (host, folder):
        for case in cases:
            results.append(result := repairs.attempt(host, case, folder))
            figures = (
                f"{_words(result.outcome):8}  {result.seconds:5.1f} s  {_cost(result.cost_usd)}"
            )
            line = f"{case.name:{width}}  {figures}  {views.brief(result.note)}"
            views.say(line, _STYLES[result.outcome], to=views.err if as_json else views.out)
    score = scores.Score.of(results, model)
    if as_json:
        views.as_json(score.model_dump(mode="json"))
    else:
        views.say("")
        views.facts(
            repairer=f"the rules, then the model {model}" if model else "the rules alone",
            cases=f"{len(cases)}, kinds: {len({case.kind for case in cases})}",
            **{name: f"{n} ({n / len(cases):.0%})" for name, n in score.outcomes.items()},
            time=f"{score.seconds:.0f} s in all, median {score.median_seconds:.1f} s",
            cost=_cost(score.cost_usd),
        )
    raise Exit(1 if score.outcomes["wrong"] else 0)


@contextmanager
def _own_host(model: str | None) -> Iterator[tuple[Client, Path]]:
    """With the operator's sandbox, packages and limits, but none of their agents or services."""
    from grafthost.common import folders
    from grafthost.common.formats import suggest
    from grafthost.settings import Settings
    from grafthost.settings.git import GitSettings
    from grafthost.web.server import in_a_thread

    settings = Settings.load(paths.home())
    own: dict[str, Any] = {"database_url": None, "forges": [], "git": GitSettings()}
    if model is None:
        own |= {"model_list": [], "router_settings": {}}
    elif model in (names := {each.model_name for each in settings.model_list}):
        own["repair"] = settings.repair.model_copy(update={"model": model})
    else:
        raise GraftError(f"graft.toml has no model {model!r}; {suggest(model, names)}")
    logging.getLogger("grafthost").setLevel(logging.ERROR)  # every case is meant to fail
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="graft-eval-")).resolve()
        stack.callback(folders.remove, folder)
        server = in_a_thread(folder / "home", settings.model_copy(update=own))
        yield stack.enter_context(connect(server)), folder


def _words(outcome: str) -> str:
    return outcome.replace("_", " ")


def _cost(dollars: float | None) -> str:
    return "cost unknown" if dollars is None else f"${dollars:.2f}"
