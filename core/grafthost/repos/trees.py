"""Git trees to folders, and back. Neither direction follows a link."""

# Paths stay in bytes, as making a `Path` costs more than writing a small file.
# ruff: noqa: PTH101, PTH102, PTH123, PTH211

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from dulwich.diff_tree import tree_changes
from dulwich.ignore import IgnoreFilter
from dulwich.index import blob_from_path_and_stat, cleanup_mode, commit_tree, validate_path
from dulwich.object_store import BaseObjectStore, iter_tree_contents
from dulwich.objects import S_ISGITLINK, Blob, ObjectID, TreeEntry

from grafthost.errors import Unavailable

MAX_FILES = 200_000
MAX_BYTES = 2 << 30
# Never part of a draft or a patch, unless the repo already tracks it.
LITTER = [b".env", b".venv/", b"__pycache__/", b".*_cache/", b"*.egg-info/", b"node_modules/"]


def entries(objects: BaseObjectStore, tree: ObjectID) -> list[TreeEntry]:
    """Every folder and file, each folder before what it holds."""
    found = list(islice(iter_tree_contents(objects, tree, include_trees=True), MAX_FILES + 1))
    check_size(len(found), 0)
    return found


class Earlier(NamedTuple):
    """A folder that is never written to, so a later commit's can share its files."""

    folder: bytes
    changed: Collection[bytes]

    @classmethod
    def of(cls, objects: BaseObjectStore, folder: Path, old: ObjectID, new: ObjectID) -> Self:
        changes = tree_changes(objects, old, new)
        return cls(os.fsencode(folder), {change.new.path for change in changes if change.new})

    def lend(self, name: bytes, target: bytes) -> bool:
        if name not in self.changed:
            with suppress(OSError):  # the folder may have just been collected
                os.link(self.folder + b"/" + name, target, follow_symlinks=False)
                return True
        return False


def lay_out(
    objects: BaseObjectStore, files: list[TreeEntry], folder: Path, earlier: Earlier | None = None
) -> None:
    top, size, made = os.fsencode(folder), 0, {b""}
    folder.chmod(0o755)  # a container's user is not the owner
    for name, mode, sha in files:
        parent, _, last = name.rpartition(b"/")
        # Only into a folder that was made here, and so never through a link.
        if parent not in made or name.startswith(b"/") or not validate_path(last):
            raise Unavailable("tree", f"the commit holds the unsafe path {os.fsdecode(name)!r}")
        path = top + b"/" + name
        try:
            if stat.S_ISDIR(mode) or S_ISGITLINK(mode):
                os.mkdir(path)
                os.chmod(path, 0o755)
                made.add(name)
            elif earlier and earlier.lend(name, path):
                check_size(0, size := size + os.lstat(path).st_size)
            else:
                _, content = objects.get_raw(sha)
                check_size(0, size := size + len(content))
                _write(path, mode, content)
        except (OSError, ValueError) as error:
            raise Unavailable("tree", f"cannot lay out {os.fsdecode(name)!r}: {error}") from None


def _write(path: bytes, mode: int, content: bytes) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(content, path)
        return
    with open(path, "xb") as file:
        file.write(content)
        os.fchmod(file.fileno(), 0o755 if mode & stat.S_IXUSR else 0o644)


def record(
    objects: BaseObjectStore,
    folder: Path,
    base: ObjectID | None = None,
    fixed: Collection[bytes] = (),
) -> ObjectID:
    """Store the folder as a tree, leaving out what git would ignore unless `base` has it.

    The `fixed` paths stay as `base` has them, whatever the folder holds there.
    """
    known = entries(objects, base) if base else []
    kept = [(entry.path, entry.sha, entry.mode) for entry in known if entry.path in fixed]
    tracked = {entry.path: entry.path not in fixed for entry in known}
    needed = {os.fsencode(up) for path in fixed for up in PurePosixPath(os.fsdecode(path)).parents}
    size = 0
    new: dict[ObjectID, Blob] = {}
    for name, status in files_of(folder, tracked):
        if name in needed:
            continue
        check_size(len(kept), size := size + status.st_size)
        blob = blob_from_path_and_stat(os.fsencode(folder) + b"/" + name, status)
        if blob.id not in objects:
            new[blob.id] = blob
        kept.append((name, blob.id, cleanup_mode(status.st_mode)))
    if new:
        objects.add_objects([(blob, None) for blob in new.values()])
    return commit_tree(objects, kept)


def files_of(folder: Path, tracked: dict[bytes, bool]) -> Iterator[tuple[bytes, os.stat_result]]:
    """The files and links that are not ignored. `tracked` overrules that, either way."""
    return _files(os.fsencode(folder), b"", [(b"", IgnoreFilter(LITTER))], tracked)


def edit(objects: BaseObjectStore, base: ObjectID, files: Mapping[str, bytes | None]) -> ObjectID:
    leaves = _leaves(objects, base)
    for path, content in files.items():
        if content is None:
            leaves.pop(path, None)
            continue
        objects.add_object(blob := Blob.from_string(content))
        _, mode = leaves.get(path, (None, stat.S_IFREG | 0o644))
        leaves[path] = blob.id, mode
    return _tree_of(objects, leaves)


def blend(
    objects: BaseObjectStore, ours: ObjectID, theirs: ObjectID, from_theirs: Callable[[str], bool]
) -> ObjectID:
    taken = {path: leaf for path, leaf in _leaves(objects, theirs).items() if from_theirs(path)}
    folders = {str(folder) for path in taken for folder in PurePosixPath(path).parents}
    kept = {
        path: leaf
        for path, leaf in _leaves(objects, ours).items()
        if not from_theirs(path)
        and path not in folders
        and not any(str(folder) in taken for folder in PurePosixPath(path).parents)
    }
    return _tree_of(objects, kept | taken)


def _leaves(objects: BaseObjectStore, tree: ObjectID) -> dict[str, tuple[ObjectID, int]]:
    found = entries(objects, tree)
    return {os.fsdecode(path): (sha, mode) for path, mode, sha in found if not stat.S_ISDIR(mode)}


def _tree_of(objects: BaseObjectStore, leaves: dict[str, tuple[ObjectID, int]]) -> ObjectID:
    return commit_tree(objects, [(os.fsencode(path), *leaf) for path, leaf in leaves.items()])


def _files(
    top: bytes,
    prefix: bytes,
    filters: list[tuple[bytes, IgnoreFilter]],
    tracked: dict[bytes, bool],
) -> Iterator[tuple[bytes, os.stat_result]]:
    with os.scandir(top + b"/" + prefix) as listing:
        children = {child.name: child for child in listing}
    if (rules := children.get(b".gitignore")) and rules.is_file(follow_symlinks=False):
        filters = [(prefix, IgnoreFilter.from_path(os.fsdecode(rules.path))), *filters]
    for child in children.values():
        name, status = prefix + child.name, child.stat(follow_symlinks=False)
        slash = b"/" if stat.S_ISDIR(status.st_mode) else b""
        verdicts = (rules.is_ignored(name[len(start) :] + slash) for start, rules in filters)
        ignored = next((verdict for verdict in verdicts if verdict is not None), False)
        if not validate_path(child.name) or not tracked.get(name, not ignored):
            continue
        if slash:
            everything = [(name + slash, IgnoreFilter([b"*"]))] if ignored else []
            yield from _files(top, name + slash, everything + filters, tracked)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield name, status


def check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        limit = f"{MAX_FILES:,} files and {MAX_BYTES >> 30} GB"
        raise Unavailable("tree", f"the repo is larger than the limit of {limit}")
