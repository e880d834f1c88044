"""Finds Google ADK's `root_agent`."""

import codecs
import posixpath
import re
from pathlib import Path

from grafthost.errors import GraftError
from grafthost.repos.conventions.base import Convention, example_variables, inside, requests_for
from grafthost.repos.options import Options
from grafthost.repos.sources import Source

_PLACES = ("agent.py", "[!.]*/agent.py", "src/*/agent.py", "agents/*/agent.py")
_DEFINES = re.compile(rb"^[ \t]*(root_agent *[:=]|from .* import .*\broot_agent\b)", re.MULTILINE)


def read(root: Path, source: Source) -> Convention | None:
    files = next(filter(None, (_with_root_agent(root, place) for place in _PLACES)), [])
    if source.entry:
        module = source.entry.partition(":")[0].removeprefix("./")
        files = [file for file in files if module in (file, file[:-3].replace("/", "."))]
    if not files:
        return None
    if len(files) > 1:
        choices = ", ".join(f"{file}:root_agent" for file in files[:20])
        raise GraftError(f"there are {len(files)} ADK agents; choose one with --entry: {choices}")
    folder = posixpath.dirname(files[0])
    variables = [*example_variables(root), *example_variables(root, folder or ".")]
    return Convention(
        format="adk",
        entry=source.entry or files[0],
        options=Options(**requests_for(variables)),
        dependencies=["google-adk"],
        folders=[folder] if folder else [],
    )


def _with_root_agent(root: Path, pattern: str) -> list[str]:
    names = sorted(path.relative_to(root).as_posix() for path in root.glob(pattern))
    return [name for name in names if _defines_it(inside(root, name))]


def _defines_it(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as code:
        return bool(_DEFINES.search(code.read(1 << 20).removeprefix(codecs.BOM_UTF8)))
