"""Each feature, through each interface, at a usual size and at ten and a hundred times that.

    python3 infra/run.py python -m tests.benchmarks.wide [SCENE...]

It prints a table in Markdown. A scene that meets a wrong answer is cut short, and the rest go on.
"""

import argparse
import json
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks import meters
from tests.benchmarks.stock import Stock
from tests.benchmarks.wide import (
    acts,
    effects,
    events,
    graphs,
    models,
    operating,
    report,
    repositories,
)
from tests.benchmarks.wide.bench import Bench
from tests.support import services
from tests.support.host import GRAFT
from tests.support.models import Provider

SCENES = {
    name: each
    for module in (events, models, effects, repositories, graphs, operating)
    for name, each in vars(module).items()
    if isinstance(each, acts.Scene)
}


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("scenes", nargs="*", metavar="SCENE", help=f"by default all: {', '.join(SCENES)}")
    add("--sizes", type=int, nargs="+", metavar="N", help="in place of the scenes' own")
    add("--seconds", type=float, default=0.15, help="for which an act is repeated (%(default)s)")
    add("--graft", type=Path, default=GRAFT, help="the executable, perhaps another checkout's")
    add("--sandbox", default="auto")
    add("--postgresql", action="store_true")
    add("--json", type=Path, metavar="FILE", help="save the figures here too")
    add("--before", type=Path, metavar="FILE", help="show the figures of this file beside them")
    options = parser.parse_args()
    if unknown := [name for name in options.scenes if name not in SCENES]:
        parser.error(f"no scene is called {unknown[0]}; choose from {', '.join(SCENES)}")
    return options


def play(name, host, provider, options):
    scene = SCENES[name]
    with Bench(host, provider) as bench:  # a rehearsal, for what is loaded at its first use
        for act in scene.play(bench, scene.sizes[0]):
            acts.perform(act)
    for size in options.sizes or scene.sizes:
        with Bench(host, provider) as bench:
            for act in scene.play(bench, size):
                where = {"scene": name, "size": size, "unit": scene.unit}
                figures = acts.measure(act, host.process.pid, options.seconds)
                yield where | {"interface": act.interface, "act": act.title} | figures


def main():
    options, rows, failed = parse(), [], []
    before = json.loads(options.before.read_text())["rows"] if options.before else []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(Provider())
        deployments = [provider.deployment(name) for name in ("balanced", "embed")]
        settings = {"model_list": deployments, "sandbox": options.sandbox}
        settings["limits"] = {"warm_workers": 4}  # or earlier scenes' workers blur the figures
        if options.postgresql:
            settings["database_url"] = stack.enter_context(services.postgres())
        host = stack.enter_context(Stock(folder, options.graft.absolute(), **settings))
        print(report.head(before), flush=True)
        for name in options.scenes or SCENES:
            try:
                rows += play(name, host, provider, options)
            except Exception:  # noqa: BLE001 - an older checkout may lack the feature
                traceback.print_exc()
                failed.append(name)
            for line in report.lines([row for row in rows if row["scene"] == name], before):
                print(line, flush=True)
            if options.json:
                saved = {"hardware": meters.hardware(), "failed": failed, "rows": rows}
                options.json.write_text(json.dumps(saved, indent=2) + "\n")
    print(f"\nMeasured on {meters.hardware()}.")
    sys.exit(f"These scenes failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
