"""The median time of a warm event in each framework, with one streamed call to an instant model.

python3 infra/run.py python -m tests.benchmarks.frameworks [FRAMEWORK...]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support import frameworks
from tests.support.host import Graft
from tests.support.models import Provider

EVENTS = 15
COPILOT = {
    "config.json": "{}",
    "agents.py": "from agent_framework_github_copilot import GitHubCopilotAgent\n"
    "def build_agents():\n    return [GitHubCopilotAgent('Be brief.')]",
}


def milliseconds(agent):
    started = time.perf_counter()
    agent.output("Hello")
    return (time.perf_counter() - started) * 1000


def main(names):
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Graft(Path(folder), model_list=[provider.deployment("balanced")]) as graft,
    ):
        for name in names or ["commandcenter", *frameworks.SOURCES]:
            if name == "commandcenter":
                agent = graft.add(COPILOT)
            else:
                agent = graft.add(frameworks.written_in(name), entry="clerk:agent")
            agent.output("Warm up")
            times = [milliseconds(agent) for _ in range(EVENTS)]
            print(f"{name:16} {statistics.median(times):5.0f} ms (fastest {min(times):.0f})")


if __name__ == "__main__":
    main(sys.argv[1:])
