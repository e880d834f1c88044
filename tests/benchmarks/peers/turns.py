"""The contenders for one work take turns, so that a change in the machine's speed touches all."""

import math
import statistics
from contextlib import ExitStack
from dataclasses import dataclass

from tests.benchmarks import meters
from tests.benchmarks.peers.stage import Stage

SENTENCE = "The export crashes on an empty file. "


@dataclass
class Figures:
    samples: int
    median_ms: float
    p95_ms: float
    per_second: float | None
    megabytes: float


def under_load(stage, set_up):
    """`set_up` gives a target. In a turn it serves one client, and then many."""
    target, given = set_up(stage), stage.options
    text = (SENTENCE * given.characters)[: given.characters].strip()
    meters.settle(*stage.pids)
    while True:
        seconds, _ = target.drive(text, 1, given.seconds)
        _, rate = target.drive(text, given.clients, given.seconds)
        meters.settle(*stage.pids)
        stage.weigh()
        yield seconds, rate


def one_by_one(stage, set_up):
    """`set_up` does the work again and again, and yields the seconds of each time."""
    for seconds in set_up(stage):
        yield [seconds], None


def measure(turn, contenders, options, model_url):
    """Each contender's figures. The first round warms them up, and does not count."""
    with ExitStack() as stack:
        stages = {each: stack.enter_context(Stage(options, model_url)) for each in contenders}
        turns = [turn(stage, set_up) for set_up, stage in stages.items()]
        _, *rounds = ([next(each) for each in turns] for _ in range(1 + options.rounds))
        return {
            contender: _figures(taken, stage.weight)
            for (contender, stage), taken in zip(
                stages.items(), zip(*rounds, strict=True), strict=True
            )
        }


def _figures(taken, megabytes):
    times = sorted(1000 * each for seconds, _ in taken for each in seconds)
    rates = [rate for _, rate in taken if rate]
    return Figures(
        samples=len(times),
        median_ms=statistics.median(times),
        p95_ms=times[math.ceil(0.95 * len(times)) - 1],
        per_second=statistics.median(rates) if rates else None,
        megabytes=megabytes,
    )
