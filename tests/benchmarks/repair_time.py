"""How long a rule's repair takes, from the event that meets the failure to the staged proposal.

python3 infra/run.py python -m tests.benchmarks.repair_time

The first repair prepares the image and the environments, and is reported apart.
"""

import statistics
import tempfile
import time
from pathlib import Path

from grafthost import templates
from tests.support.host import Agent, Graft
from tests.support.models import Provider

REPAIRS = 5


def time_one(graft):
    remote = graft.remote()
    templates.copy("coded-agent", remote.folder)
    remote.push("Start")
    agent = Agent(graft, remote, graft.post("agents", url=remote.url)["name"])
    for text in ("One", "Two", "Three"):
        agent.output(text)
    remote.rename("triage.py", "labeller.py")
    began = time.perf_counter()
    agent.run("Four")
    proposal = agent.proposal()
    return (
        time.perf_counter() - began,
        f"worked out in {proposal['sandbox']}, examined in {proposal['evidence']['sandbox']}",
    )


def main():
    for sandbox in ("auto", "docker"):
        with (
            tempfile.TemporaryDirectory() as folder,
            Provider() as provider,
            Graft(
                Path(folder), sandbox=sandbox, model_list=[provider.deployment("balanced")]
            ) as graft,
        ):
            (first, where), *rest = [time_one(graft) for _ in range(1 + REPAIRS)]
        print(
            f"{where}: {statistics.median(each for each, _ in rest):.1f} s (the first: {first:.1f} s)"
        )


if __name__ == "__main__":
    main()
