"""The starter repos."""

import shutil
from pathlib import Path

from grafthost import paths
from grafthost.errors import GraftError
from grafthost.formats import suggest


def copy(template: str, folder: Path) -> None:
    known = {
        each.name: each for each in paths.bundled("plugin_templates").iterdir() if each.is_dir()
    }
    if template not in known:
        raise GraftError(f"there is no template {template!r}; {suggest(template, known)}")
    if folder.exists() and (
        folder.is_file() or any(each.name != ".git" for each in folder.iterdir())
    ):
        raise GraftError(f"{folder} is not an empty folder")
    shutil.copytree(
        known[template], folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
