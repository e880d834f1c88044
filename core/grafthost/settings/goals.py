"""How goals, and the tasks of workflows, are carried out."""

from pydantic import Field, PositiveFloat, PositiveInt

from grafthost.common.formats import Strict


class Worker(Strict):
    """A command-line coding agent. It is installed apart from the repo that it works on."""

    # `{python}` is that of its own packages. `{task}`, `{task_file}` and `{model}` are filled in.
    command: list[str] = Field(min_length=1)
    packages: list[str] = []
    env: dict[str, str] = {}


_BUILT_IN = {
    "mini-swe-agent": Worker(
        command=[
            *("{python}", "-I", "-m", "minisweagent", "--yolo", "--exit-immediately"),
            *("--model=openai/{model}", "--cost-limit=0", "--task={task}"),
        ],
        packages=["mini-swe-agent"],
        env={"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"},
    )
}


class GoalSettings(Strict):
    dollars: PositiveFloat = 10
    planner: str = "powerful"
    critic: str = "balanced"
    integrator: str = "powerful"
    rounds: PositiveInt = 5  # of work on one task, each ended by its check
    steps: PositiveInt = 60  # model calls in a round
    seconds: PositiveFloat = 1_800  # of a round
    tasks_at_once: PositiveInt = 4
    depth: PositiveInt = 3
    workers: dict[str, Worker] = {}

    @property
    def all_workers(self) -> dict[str, Worker]:
        return _BUILT_IN | self.workers
