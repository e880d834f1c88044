"""Which repo and branch a person means by a folder. Nothing here writes to it."""

from pathlib import Path

from dulwich import porcelain
from dulwich.errors import NotGitRepository
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from grafthost.cli import remotes, views
from grafthost.cli.arguments import is_url
from grafthost.errors import GraftError, NotFound


def locate(target: str | None, ref: str | None) -> dict[str, str | None]:
    """A folder means its committed HEAD, and no target means the repo around this folder."""
    if target and is_url(target):
        return {"url": target, "ref": ref}
    if remotes.current():
        raise GraftError("a host elsewhere cannot read a folder here; give --repo the repo's URL")
    with _open(target) as repo:
        if ref is None:
            ref = _checked_out(repo)
            if not repo.bare and _has_uncommitted_work(repo):
                note = f"{repo.path} has uncommitted work, which the goal will not see."
                views.say(note, "yellow", to=views.err)
        return {"url": repo.path, "ref": ref}


def _open(target: str | None) -> Repo:
    if target == "":
        raise GraftError("--repo is empty")
    folder = Path(target or "").expanduser().resolve()
    try:
        return Repo(folder) if target else Repo.discover(folder)
    except NotGitRepository:
        raise NotFound(
            f"there is no git repo at {folder}; give --repo a repo's top folder or its URL, "
            "and --path a folder inside it"
        ) from None


def _checked_out(repo: Repo) -> str:
    """By name, so that the goal keeps to this branch whatever is checked out later."""
    names, commit = repo.refs.follow(HEADREF)
    if commit is None:
        raise GraftError(f"{repo.path} has no commit yet, and a goal starts from one")
    name = commit if names[-1] == HEADREF else names[-1].removeprefix(b"refs/heads/")
    return name.decode(errors="replace")


def _has_uncommitted_work(repo: Repo) -> bool:
    status = porcelain.status(repo, untracked_files="normal")
    return any((*status.staged.values(), status.unstaged, status.untracked))
