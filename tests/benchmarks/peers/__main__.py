"""Graft beside its peers: in turns, on the same agent and the same instant model.

    python3 infra/run.py python -m tests.benchmarks.peers [WORK...]

It prints a table in Markdown. A wrong answer from any contender ends the run.
"""

import argparse
import json
import os
from pathlib import Path

import platformdirs

from tests.benchmarks import meters
from tests.benchmarks.peers import installs, model, report, turns
from tests.benchmarks.peers.works import WORKS

SIZES = {
    "rounds": (4, "turns for each contender, after one to warm up"),
    "seconds": (1.0, "of a turn with one client, and then with many"),
    "clients": (16, "that measure throughput"),
    "characters": (200, "in an event's text"),
    "proxy_workers": (len(os.sched_getaffinity(0)), "of the LiteLLM proxy"),
}


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("works", nargs="*", metavar="WORK", help=f"by default all: {', '.join(WORKS)}")
    for name, (default, meaning) in SIZES.items():
        flag = f"--{name.replace('_', '-')}"
        add(flag, type=type(default), default=default, help=f"{meaning} (%(default)s)")
    cache = platformdirs.user_cache_path("graft-peers")
    add("--cache", type=Path, default=cache, help="where peers are installed (%(default)s)")
    add("--peer-python", default="3.12", help="to install them with (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="save the figures here too")
    options = parser.parse_args()
    if unknown := [name for name in options.works if name not in WORKS]:
        parser.error(f"no work is called {unknown[0]}; choose from {', '.join(WORKS)}")
    if min(getattr(options, name) for name in SIZES) <= 0:
        parser.error("each size must be above 0")
    options.cache = options.cache.resolve()
    return options


def compare(work, options, model_url):
    pairs = [(each.ours or work.ours, each.set_up) for each in work.rows]
    contenders = dict.fromkeys(contender for pair in pairs for contender in pair)
    figures = turns.measure(work.turn, contenders, options, model_url)
    return [
        report.compared(work, beside, figures[ours], figures[theirs])
        for beside, (ours, theirs) in zip(work.rows, pairs, strict=True)
    ]


def main():
    options = parse()
    setting = {
        "hardware": meters.hardware(),
        "load": os.getloadavg()[0],
        "peers": [pins[0] for pins in installs.PINS.values()],
        **{name: getattr(options, name) for name in SIZES},
    }
    rows = []
    print(report.HEAD, flush=True)
    with model.serving() as model_url:
        for name in options.works or WORKS:
            rows += (new := compare(WORKS[name], options, model_url))
            print(*map(report.line, new), sep="\n", flush=True)
            if options.json:
                options.json.write_text(json.dumps(setting | {"rows": rows}, indent=2) + "\n")
    print(f"\n{report.footing(setting)}")


if __name__ == "__main__":
    main()
