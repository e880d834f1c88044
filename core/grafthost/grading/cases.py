"""The cases in a commit's `evals/` folder. The host reads them as data, and runs none of it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from graft_worker.authoring import evals
from grafthost.common.folders import digest
from grafthost.common.formats import read_text
from grafthost.errors import GraftError
from grafthost.repos.builds import Build
from grafthost.repos.conventions.base import inside
from grafthost.triggers.events import Event

MAX_CASES = 1_000
# Its steps would be real runs, which may write outside.
NO_WORKFLOWS = "a workflow cannot be evaluated; give evals to the agents that it calls instead"


@dataclass(frozen=True)
class Case(evals.Eval):
    is_dropped: bool = False  # only the last good commit has it

    @cached_property
    def mark(self) -> str:
        """Its identity. Its name and its script change nothing that a host does."""
        return digest(self.given | {"script": None}, self.expect)

    @property
    def event(self) -> Event:
        return Event.model_validate({"source": "api", "type": "message", **self.given})


def of(build: Build) -> list[Case]:
    """Raises `GraftError` if there are none, or a file has a mistake."""
    if build.workflow:
        raise GraftError(NO_WORKFLOWS)
    root, cases = build.checkouts[0].place.folder, list[Case]()
    inside(root, "evals")
    try:
        for file in evals.files(root):
            text = read_text(inside(root, f"evals/{file.name}"))
            for each in evals.parse(text, file):
                cases.append(Case(f"{file.stem}: {each.name}", each.given, each.expect))
            if len(cases) > MAX_CASES:
                raise GraftError(f"there are more evals than the limit of {MAX_CASES:,}")
    except ValueError as error:
        raise GraftError(str(error)) from None
    if not cases:
        raise GraftError(evals.NONE)
    return cases


def named(cases: list[Case], pattern: str) -> list[Case]:
    if found := [case for case in cases if fnmatchcase(case.name, f"*{pattern}*")]:
        return found
    raise GraftError(f"no eval's name holds {pattern!r}; the first is {cases[0].name!r}")
