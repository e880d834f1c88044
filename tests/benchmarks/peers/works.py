"""What is compared, beside whom, and how many times better Graft must be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.benchmarks.peers import of_aegra, of_agno, of_graft, of_litellm, of_prefect, turns


@dataclass
class Beside:
    peer: str
    set_up: Callable
    must: float | None = None
    aim: float | None = None
    ours: Callable | None = None  # where Graft's part is not the work's usual one
    note: str = ""


@dataclass
class Work:
    title: str
    turn: Callable  # takes a stage and a `set_up`, and gives a figure for each turn
    ours: Callable
    rows: list[Beside]
    judges_rate: bool = False


WORKS = {
    "event": Work(
        "Warm event, no model call",
        turns.under_load,
        of_graft.echo,
        [Beside("Aegra", of_aegra.echo, 2, 4)],
        judges_rate=True,
    ),
    "call": Work(
        "Warm event, one model call",
        turns.under_load,
        of_graft.ask,
        [
            Beside("Aegra", of_aegra.ask, 2, 3),
            Beside("Agno behind the LiteLLM proxy", of_agno.ask_through_proxy, 1.2, 2),
            Beside("Agno alone", of_agno.ask, aim=1),
            Beside(
                "Aegra",
                of_aegra.ask,
                ours=of_graft.ask_through_openai,
                note=", with `openai` in place of `host.ask`",
            ),
        ],
        judges_rate=True,
    ),
    "push": Work(
        "Code-only push to its first result",
        turns.one_by_one,
        of_graft.push,
        [Beside("Prefect `from_source`", of_prefect.push, 10, 25)],
    ),
    "repo": Work(
        "First event of a new repo, warm uv cache",
        turns.one_by_one,
        of_graft.new_repo,
        [Beside("Prefect `from_source`", of_prefect.new_repo, 3, 6)],
    ),
    "v1": Work(
        "`/v1` call, plain",
        turns.under_load,
        of_graft.gateway,
        [Beside("LiteLLM proxy", of_litellm.gateway, 1.5, 2)],
    ),
    "stream": Work(
        "`/v1` call, to the first streamed token",
        turns.under_load,
        partial(of_graft.gateway, stream=True),
        [Beside("LiteLLM proxy", partial(of_litellm.gateway, stream=True), 1.5, 2)],
    ),
    "start": Work(
        "Start to the first accepted event",
        turns.one_by_one,
        of_graft.start,
        [Beside("Aegra", of_aegra.start, 1.5, 3)],
    ),
}
