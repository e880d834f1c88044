"""Plays the author of a repo: edits files, and commits them to a bare repo."""

from pathlib import Path

from dulwich.objects import Commit, ObjectID
from dulwich.refs import Ref
from dulwich.repo import Repo

from grafthost.repos import trees
from grafthost.repos.mirror import add_commit

MAIN = Ref(b"refs/heads/main")


class Author:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.url = f"{folder}.git"
        folder.mkdir(parents=True)
        Repo.init_bare(self.url, mkdir=True, default_branch=b"main").close()

    @property
    def head(self) -> str:
        with Repo(self.url) as repo:
            return repo.refs[MAIN].decode()

    def replace(self, file: str, old: str, new: str) -> None:
        text = (self.folder / file).read_text("utf-8")
        assert old in text
        (self.folder / file).write_text(text.replace(old, new), "utf-8")

    def push(self, message: str) -> str:
        with Repo(self.url) as repo:
            parent = repo[repo.refs[MAIN]] if MAIN in repo.refs else None
            assert parent is None or isinstance(parent, Commit)
            commit = add_commit(repo, trees.record(repo.object_store, self.folder), parent, message)
            repo.refs[MAIN] = ObjectID(commit.encode())
        return commit
