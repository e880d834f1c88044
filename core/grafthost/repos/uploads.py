"""A folder that was sent from another machine. The command line imports this on any system."""

import os
import stat
from pathlib import Path
from typing import Literal

from dulwich.index import commit_tree, validate_path
from dulwich.object_store import MemoryObjectStore
from dulwich.objects import Blob
from pydantic import Base64Bytes, Field

from grafthost.common.formats import Strict
from grafthost.errors import GraftError
from grafthost.repos import trees

MAX_FILES, MAX_MB = 10_000, 20  # in base64, that fits one request
MAX_DEPTH = 64
MODES = {"file": stat.S_IFREG | 0o644, "program": stat.S_IFREG | 0o755, "link": stat.S_IFLNK}


class File(Strict):
    path: str = Field(max_length=1024)
    kind: Literal["file", "program", "link"] = "file"
    content: Base64Bytes


def check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_MB << 20:
        raise GraftError(
            f"the folder is past the limit of {MAX_FILES:,} files and {MAX_MB} MB for an upload; "
            "name what the agent does not need in .gitignore, or push it and give its URL"
        )


def lay_out(files: list[File], folder: Path) -> None:
    """By way of a git tree, and so with all the care that a commit gets."""
    check_size(len(files), sum(len(each.content) for each in files))
    objects, leaves = MemoryObjectStore(), []
    paths = {each.path for each in files}
    for each in files:
        names, path = each.path.split("/"), os.fsencode(each.path)
        if len(names) > MAX_DEPTH or b"\0" in path or not validate_path(path):
            raise GraftError(f"the upload holds the unsafe path {each.path!r}")
        if any("/".join(names[:depth]) in paths for depth in range(1, len(names))):
            raise GraftError(f"the upload puts {each.path!r} inside a file or a link")
        objects.add_object(blob := Blob.from_string(each.content))
        leaves.append((path, blob.id, MODES[each.kind]))
    _root, *entries = trees.entries(objects, commit_tree(objects, leaves))
    trees.lay_out(objects, entries, folder)
