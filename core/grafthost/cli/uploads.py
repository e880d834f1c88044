"""Sends a folder to a host that cannot read it."""

import base64
import os
import platform
import stat
from pathlib import Path
from typing import Any

from grafthost.cli import remotes
from grafthost.cli.arguments import is_url
from grafthost.cli.connection import Client
from grafthost.errors import GraftError, NotFound


def try_repo(host: Client, repo: dict[str, Any], event: dict[str, Any]) -> Any:
    if upload := _upload(repo):
        return host.post("uploads", "trials", folder=upload, **event)
    return host.post("trials", repo=repo, **event)


def check_repo(host: Client, repo: dict[str, Any]) -> Any:
    if upload := _upload(repo):
        return host.post("uploads", "checks", **upload)
    return host.post("checks", **repo)


def evaluate_repo(host: Client, repo: dict[str, Any], terms: dict[str, Any]) -> Any:
    if upload := _upload(repo):
        return host.post("uploads", "evals", folder=upload, **terms)
    return host.post("evals", repo=repo, **terms)


def _upload(repo: dict[str, Any]) -> dict[str, Any] | None:
    if not remotes.current() or is_url(repo["url"]):
        return None
    folder = Path(repo["url"])
    if not folder.is_dir():
        raise NotFound(f"there is no folder at {folder}")
    if not repo["uncommitted"]:
        raise GraftError("a host elsewhere takes a folder only as it is now; for a ref, give a URL")
    from grafthost.repos import trees, uploads  # dulwich is slow to import

    found, size = [], 0
    for name, status in trees.files_of(folder, {}):
        found.append((os.fsdecode(name), status.st_mode))
        uploads.check_size(len(found), size := size + status.st_size)
    return {
        "origin": _text(f"{platform.node()}:{folder.as_posix()}"),
        "files": [_file(folder, name, mode) for name, mode in found],
        "path": repo["path"],
        "entry": repo["entry"],
    }


def _file(folder: Path, name: str, mode: int) -> dict[str, str]:
    if _text(name) != name:
        raise GraftError(f"the name {_text(name)!r} is not UTF-8; rename the file, or ignore it")
    if stat.S_ISLNK(mode):
        kind, content = "link", os.fsencode((folder / name).readlink().as_posix())
    else:
        kind = "program" if mode & stat.S_IXUSR else "file"
        content = (folder / name).read_bytes()
    return {"path": name, "kind": kind, "content": base64.b64encode(content).decode()}


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
