"""The starter repos."""

import importlib.metadata
import json
import shutil
from pathlib import Path

from grafthost.common import paths
from grafthost.common.formats import suggest
from grafthost.errors import GraftError

WORKFLOW = ".github/workflows/check.yml"
_SOURCE = "vars.GRAFT_SOURCE"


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
    if origin := _origin():
        text = (folder / WORKFLOW).read_text("utf-8")
        (folder / WORKFLOW).write_text(text.replace(_SOURCE, f"{_SOURCE} || '{origin}'"), "utf-8")


def _origin() -> str | None:
    """The git URL that this Graft was installed from, if a CI runner could reach it too."""
    recorded = json.loads(
        importlib.metadata.distribution("grafthost").read_text("direct_url.json") or "{}"
    )
    if "vcs_info" not in recorded or not recorded["url"].startswith("https://"):
        return None
    return f"git+{recorded['url']}@{recorded['vcs_info']['commit_id']}"
