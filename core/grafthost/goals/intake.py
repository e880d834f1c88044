"""What a planner is told of a repo: its files, its decision records and its lessons."""

import asyncio
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from grafthost import prompts
from grafthost.common.text import start_of
from grafthost.door.run_visit import RunVisit
from grafthost.memory import learning
from grafthost.repos import trees

LISTED_FILES = 2_000
FILES_CHARACTERS, RECORDS_CHARACTERS, LEAST_CHARACTERS = 80_000, 40_000, 400
_RECORD = re.compile(
    r"(^|/)(adrs?|decisions|decision[-_]records)/.+\.(md|rst|adoc|txt)$"
    r"|^(agents|claude|contributing|decisions)\.md$",
    re.IGNORECASE,
)


class Intake(BaseModel):
    listing: str
    files: str
    records: str
    lessons: str

    @property
    def background(self) -> dict[str, str]:
        return {"Decision records": self.records, "Lessons from earlier goals": self.lessons}

    @property
    def view(self) -> dict[str, str]:
        return {"The repo's files": self.listing, "Some of them": self.files, **self.background}


class _Wanted(BaseModel):
    paths: list[str]


async def take_in(visit: RunVisit, tree: Path, folder: str, goal: str, *, reads: bool) -> Intake:
    """A small repo is shown whole. Of a larger one, the fast model chooses what to read."""
    sizes = await asyncio.to_thread(_sizes, tree)
    records = [path for path in sizes if _RECORD.search(path)]
    own = [path for path in sizes if Path(path).is_relative_to(folder) and path not in records]
    nearest_first = sorted(own, key=lambda path: path.count("/"))
    listing = "\n".join(sorted(nearest_first[:LISTED_FILES]))
    if not reads:
        own = []
    elif sum(sizes[path] for path in own) > FILES_CHARACTERS:
        task = prompts.sections({"The goal": goal, "The repo's files": listing})
        wanted = await prompts.ask(visit, "scout", task, _Wanted, "fast")
        own = [path for path in dict.fromkeys(wanted.paths) if path in sizes]
    lessons = await learning.lessons(visit.ledger, visit.models.secrets.redact, visit.agent.id)
    return Intake(
        listing=f"Commands run in {folder}/.\n{listing}" if folder else listing,
        files=await asyncio.to_thread(_shown, tree, own, sizes, FILES_CHARACTERS),
        records=await asyncio.to_thread(_shown, tree, records, sizes, RECORDS_CHARACTERS),
        lessons="\n".join(f"- {each}" for each in lessons),
    )


def _sizes(tree: Path) -> dict[str, int]:
    """Of plain files alone: a link may lead anywhere on the host."""
    found = ((os.fsdecode(name), status) for name, status in trees.files_of(tree, {}))
    plain = [(path, status.st_size) for path, status in found if stat.S_ISREG(status.st_mode)]
    return {path: size for path, size in sorted(plain) if path.isprintable()}


def _shown(tree: Path, paths: Iterable[str], sizes: dict[str, int], room: int) -> str:
    """The short ones whole, and of each long one an equal share of the room that is left."""
    waiting, texts = sorted(paths, key=sizes.__getitem__)[: room // LEAST_CHARACTERS], {}
    for place, path in enumerate(waiting):
        share = room // (len(waiting) - place)
        with (tree / path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(share + 1)
        if "\0" not in text:
            texts[path] = start_of(text, share) + "\n[cut short]" * (len(text) > share)
            room -= min(len(text), share)
    return "\n\n".join(f"--- {path}\n{texts[path]}" for path in sorted(texts))
