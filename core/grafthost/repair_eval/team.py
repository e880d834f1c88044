"""Plays the team that owns a case's agent, and its skill if it has one."""

from pathlib import Path

from grafthost.common import folders
from grafthost.demo.author import Author
from grafthost.repair_eval.breakages import Files

SKILL = "skill/"


class Team:
    def __init__(self, folder: Path, saves_on_windows: bool) -> None:
        self.agent, self._skill = Author(folder / "agent"), Author(folder / "skill")
        self._saves_on_windows = saves_on_windows

    def push(self, files: Files) -> None:
        skill = {path.removeprefix(SKILL): files[path] for path in files if path.startswith(SKILL)}
        agent = {path: text for path, text in files.items() if not path.startswith(SKILL)}
        for author, its_files in ((self._skill, skill), (self.agent, agent)):
            folders.remove(author.folder)
            author.folder.mkdir()
            for path, text in its_files.items():
                self._save(author.folder / path, text)
            author.push("Update")  # a message must not give the fault away

    def _save(self, file: Path, text: str) -> None:
        text = text.replace("{skill}", Path(self._skill.url).as_uri())
        file.parent.mkdir(parents=True, exist_ok=True)
        if self._saves_on_windows:
            file.write_text(text, "utf-8-sig", newline="\r\n")
        else:
            file.write_text(text, "utf-8")
