"""Discloses Agent Skills step by step: descriptions, then instructions, then files and scripts."""

import difflib
import itertools
import os
import re
from pathlib import Path

from graft_worker.skills import scripts
from graft_worker.skills.folders import Skill, walk
from graft_worker.tools import Tool, tool_for

PROMPT = "\n\nWhen a task fits one of the skills that load_skill lists, load that skill first."
MAX_CATALOGUE = 40_000
MIN_DESCRIPTION, MAX_DESCRIPTION = 60, 2_000
MAX_LISTED_FILES = 200
MAX_FOUND = 20
PAGE = 80_000


class Library:
    """The docstrings of the public methods are what a model reads."""

    def __init__(self, skills: list[Skill]) -> None:
        self._skills = {skill.name: skill for skill in skills}

    def tools(self) -> list[Tool]:
        load = tool_for(self.load_skill)
        others = [tool_for(self.read_skill_file), tool_for(self.run_skill_script)]
        skills = list(self._skills.values())
        catalogue = _catalogue(skills, MAX_DESCRIPTION)
        if len(catalogue) > MAX_CATALOGUE:
            room = (MAX_CATALOGUE - len(_catalogue(skills, 0))) // len(skills)
            catalogue = _catalogue(skills, max(room, MIN_DESCRIPTION))
            catalogue = f"{catalogue}\n"[:MAX_CATALOGUE].rpartition("\n")[0]
            catalogue += f"\nThis list is cut short. find_skills searches all {len(skills)} skills."
            others.append(tool_for(self.find_skills))
        description = f"{load.description}\n\nThe skills:\n{catalogue}"
        return [Tool(load.name, description, load.parameters, load.call), *others]

    def load_skill(self, name: str) -> str:
        """Get a skill's instructions and a list of its files, before a task that the skill fits."""
        skill = self._named(name)
        every = (
            str(file.relative_to(skill.folder)) for file in walk(skill.folder, skill.package.root)
        )
        files = list(itertools.islice(filter(_is_extra, every), MAX_LISTED_FILES + 1))
        if len(files) > MAX_LISTED_FILES:
            files[-1] = "and more: read a folder to list it"
        text = _page(skill.body, 0, "read_skill_file shows SKILL.md in full")
        if files:
            text += "\n\nIts files, for read_skill_file and run_skill_script:\n" + "\n".join(files)
        return text

    def read_skill_file(self, name: str, path: str, offset: int = 0) -> str:
        """Read a text file of a skill, or list a folder. The path starts at the skill's folder."""
        file = self._file(name, path)
        if file.is_dir():
            return "\n".join(sorted(each.name + "/" * each.is_dir() for each in file.iterdir()))
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            text = opened.read(max(offset, 0) + PAGE + 1)
        if "\0" in text:
            return f"This is not text. A script can read it at {file}."
        return _page(text, offset, f"go on with offset={offset + PAGE}")

    def run_skill_script(
        self,
        name: str,
        path: str,
        arguments: list[str | int | float] | None = None,
        stdin: str = "",
    ) -> str:
        """Run a script of a skill, and get its output. The path starts at the skill's folder."""
        return scripts.run(self._file(name, path), [str(each) for each in arguments or []], stdin)

    def find_skills(self, query: str) -> str:
        """Search the names and full descriptions of all skills for some words."""
        words = set(re.findall(r"\w+", query.casefold()))

        def score(skill: Skill) -> int:
            name, description = skill.name.casefold(), skill.description.casefold()
            return sum(2 * (word in name) + (word in description) for word in words)

        best = sorted(filter(score, self._skills.values()), key=score, reverse=True)
        return _catalogue(best[:MAX_FOUND], MAX_DESCRIPTION) or "No skill has any of these words."

    def _named(self, name: str) -> Skill:
        if name not in self._skills:
            nearest = ", ".join(difflib.get_close_matches(name, self._skills, 3, 0))
            raise LookupError(f"there is no skill {name!r}; the nearest are: {nearest}")
        return self._skills[name]

    def _file(self, name: str, path: str) -> Path:
        skill = self._named(name)
        # Instructions written for other hosts start a path with a variable for the folder.
        file = skill.folder / re.sub(r"^(\$\{?\w*SKILL\w*\}?|\{baseDir\})/", "", path)
        real = Path(os.path.realpath(file))
        spelt = Path(os.path.normpath(file))
        is_near = any(map(spelt.is_relative_to, (skill.folder, skill.collection)))
        if not (is_near and real.is_relative_to(skill.package.root.resolve())):
            raise PermissionError(f"{path} is outside the skills' folders")
        if not real.exists():
            raise FileNotFoundError(f"{name} has no file {path}; load_skill lists its files")
        return real


def _catalogue(skills: list[Skill], width: int) -> str:
    return "\n".join(f"- {skill.name}: {skill.description[:width]}" for skill in skills)


def _is_extra(path: str) -> bool:
    return path.lower() != "skill.md"


def _page(text: str, offset: int, advice: str) -> str:
    page = text[offset : offset + PAGE]
    return page if len(text) <= offset + PAGE else f"{page}\n[cut: {advice}]"
