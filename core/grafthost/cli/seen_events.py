"""The parked events that `graft review` last showed with a patch. Only these may be dropped."""

import time
from pathlib import Path
from urllib.parse import quote

from grafthost.cli.views import Json
from grafthost.common import paths
from grafthost.errors import GraftError

KEPT_SECONDS = 7 * 24 * 3600


def remember(approval: Json) -> None:
    if not approval["stakes"]:
        return
    file = _file(approval["id"])
    paths.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(run["id"] for run in approval["stakes"]["parked"]))
    for each in file.parent.iterdir():
        if each.stat().st_mtime < time.time() - KEPT_SECONDS:
            each.unlink(missing_ok=True)


def recall(id: str) -> list[str]:
    try:
        return _file(id).read_text().split()
    except FileNotFoundError:
        raise GraftError(
            f"no event is dropped unseen, so first see which are parked: graft review {id}"
        ) from None


def _file(id: str) -> Path:
    return paths.home() / "reviewed" / quote(id, safe="")
