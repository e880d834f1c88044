"""A push costs no more for the files that it left alone, or for the pushes before it."""

import pytest

from grafthost.common import folders
from grafthost.repos import packs
from tests.support import repos


@pytest.fixture
def remote(tmp_path):
    return repos.Remote(tmp_path / "repo")


def described(tree):
    return {
        str(path.relative_to(tree)): (
            path.lstat().st_mode,
            path.readlink() if path.is_symlink() else path.is_file() and path.read_text(),
        )
        for path in tree.rglob("*")
    }


def test_a_commit_shares_unchanged_files_with_the_last_and_leaves_that_as_it_was(new_store, remote):
    store, work = new_store(), remote.folder
    (work / "link").symlink_to("deep/same")
    (work / "door").symlink_to("deep")
    remote.commit(dict.fromkeys(["deep/same", "edited", "gone", "run", "grows"], "old"))
    first = store.tree(remote.url)
    before = described(first)

    (work / "run").chmod(0o755)
    (work / "door").unlink()
    files = {"edited": "new", "gone": None, "grows": None, "grows/up": "new", "door/same": "new"}
    commit = remote.commit(files)
    second = store.tree(remote.url)
    assert (second / "deep/same").samefile(first / "deep/same")
    (alone := store.cache / "alone").mkdir()
    store.mirror(store.pin(remote.url)).lay_out(commit, alone)
    assert (described(second), described(first)) == (described(alone), before)

    folders.remove(second)
    remote.commit({"edited": "newer"})
    assert (store.tree(remote.url) / "deep/same").read_text() == "old"


def test_small_packs_are_merged_and_lose_nothing(new_store, remote, monkeypatch):
    monkeypatch.setattr(packs, "MAX_SMALL", 2)
    store, commits = new_store(), []
    for number in range(8):
        commits.append(remote.commit({"n": str(number)}))
        mirror = store.mirror(store.pin(remote.url))
    assert len([*mirror.folder.glob("objects/pack/*.pack")]) <= 2
    assert [int(mirror.read(commit, "n")) for commit in commits] == [*range(8)]
