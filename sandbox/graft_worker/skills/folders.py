"""Finds Agent Skills: folders with a SKILL.md."""

import difflib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from graft_worker.plan import Package, Plan
from graft_worker.skills import documents

# Where an agent keeps skills of its own. In a skill repo they may be anywhere.
AGENT_FOLDERS = ("skills", ".agents/skills", ".claude/skills", ".github/skills")
IGNORED = {".git", ".venv", "__pycache__", "node_modules"}
MAX_FILE_BYTES = 1 << 20
MAX_NAME = 128


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    collection: Path  # skills refer to their neighbours' files, so all of this can be read
    package: Package


def find(plan: Plan, notes: list[str]) -> list[Skill]:
    skills: dict[str, Skill] = {}
    seen = set()
    for package in plan.packages:
        for collection, file in _files(package):
            label = plan.shorten(str(file))
            try:
                skill, remark = _read(file, collection, package)
            except (OSError, ValueError) as error:
                notes.append(f"{label} is left out: {getattr(error, 'strerror', None) or error}")
                continue
            if (content := (skill.name, skill.description, skill.body)) in seen:
                continue  # a link or a copy, kept for another tool's folder layout
            seen.add(content)
            if rival := skills.get(skill.name):
                place = Path(package.name, skill.folder.relative_to(package.root))
                skill = replace(skill, name=str(place))
                remark = f"shares the name {rival.name} with another skill, so it is called {place}"
            if remark:
                notes.append(f"{label} {remark}")
            skills[skill.name] = skill
    return list(skills.values())


def walk(folder: Path, repo: Path) -> Iterator[Path]:
    """Every file, in order. Links to folders are followed within the repo, and only once."""
    seen, repo = set(), repo.resolve()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in seen or not real.is_relative_to(repo):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(set(folders) - IGNORED)
        yield from (Path(parent, name) for name in sorted(files))


def _files(package: Package) -> Iterator[tuple[Path, Path]]:
    for name in [""] if package.is_skill else AGENT_FOLDERS:
        for file in walk(package.root / name, package.root):
            if file.name.lower() == "skill.md":
                yield package.root / name, file


def _read(file: Path, collection: Path, package: Package) -> tuple[Skill, str]:
    """The skill, and what its author should mend."""
    real, root = Path(os.path.realpath(file)), package.root.resolve()
    if not real.is_relative_to(root):
        raise ValueError("it is a link that leaves the repo")
    if not real.is_file():
        raise ValueError("it is a link to a file that is not there")
    if real.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    try:
        document = documents.parse(real.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"it must be saved as UTF-8: {error}") from None
    description, remark = document.description, ""
    if not description:
        if not document.body:
            raise ValueError("it has neither a description nor instructions")
        description = document.body.partition("\n")[0].lstrip("# ")
        remark = f"has no description, so its first line stands in; {_advice(document.keys)}"
    folder = package.root / real.parent.relative_to(root)  # past a link, where its files are
    name = document.name or (package.name if folder == package.root else folder.name)
    name = name[:MAX_NAME].encode(errors="replace").decode()
    return Skill(name, description, document.body, folder, collection, package), remark


def _advice(keys: list[str]) -> str:
    near = difflib.get_close_matches("description", set(keys) - {"description"}, 1)
    return f"did you mean 'description' by {near[0]!r}?" if near else "add one to its front matter"
