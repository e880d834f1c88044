"""Lines of work that began at one commit. Nothing here looks behind it, where history may end."""

import os

from dulwich.merge import recursive_merge
from dulwich.object_store import BaseObjectStore
from dulwich.objects import S_ISGITLINK, Commit, ObjectID

from grafthost.repos import trees


def since(objects: BaseObjectStore, base: ObjectID, head: ObjectID) -> dict[ObjectID, Commit]:
    """The head and its ancestors, down to the base."""
    found: dict[ObjectID, Commit] = {}
    waiting = [head]
    while waiting:
        if (id := waiting.pop()) not in found:
            commit = objects[id]
            assert isinstance(commit, Commit)
            found[id] = commit
            waiting += [] if id == base else commit.parents
    return found


def new_objects(objects: BaseObjectStore, base: ObjectID, head: ObjectID) -> set[ObjectID]:
    def parts(commit: Commit) -> set[ObjectID]:
        entries = trees.entries(objects, commit.tree)
        return {commit.id, *(each.sha for each in entries if not S_ISGITLINK(each.mode))}

    commits = since(objects, base, head)
    return set().union(*map(parts, commits.values())) - parts(commits[base])


def merge(
    objects: BaseObjectStore, base: ObjectID, ours: ObjectID, theirs: ObjectID
) -> tuple[ObjectID, list[str]]:
    """The merged tree, and the paths that conflict. Where those are text, they hold markers."""
    mine, other = since(objects, base, ours), since(objects, base, theirs)
    common = mine.keys() & other.keys()
    newest = sorted(common - {parent for id in common for parent in mine[id].parents})
    tree, conflicts = recursive_merge(objects, newest, mine[ours], other[theirs])
    objects.add_object(tree)
    return tree.id, list(map(os.fsdecode, conflicts))
