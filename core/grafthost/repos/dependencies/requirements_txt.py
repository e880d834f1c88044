"""pip's requirements files."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from grafthost.common.formats import MAX_FILE_BYTES, suggest
from grafthost.errors import GraftError
from grafthost.repos.dependencies.needs import Declared, Need, Place, Unsatisfiable, checked_hashes

MAX_FILES = 64
_SHORT = {
    "r": "requirement",
    "c": "constraint",
    "e": "editable",
    "i": "index-url",
    "f": "find-links",
}
# How to install is the host's choice.
_IGNORED = (
    *("no-binary", "only-binary", "prefer-binary", "pre", "require-hashes", "no-index"),
    *("trusted-host", "use-feature", "find-links", "all-releases", "only-final"),
)
_KNOWN = (*_SHORT.values(), "extra-index-url", *_IGNORED)


def read(place: Place, name: str) -> Declared:
    """Paths of packages start from `place`, where pip would be run; those of files, beside them."""
    declared = Declared()
    files = [(place.path(name), declared.needs)]
    for file, found in files:
        shown = file.relative_to(place.tree)
        if not file.is_file():
            raise Unsatisfiable(f"there is no requirements file {shown}")
        for number, line in _lines(_decode(file)):
            try:
                option, value = _split(line)
                if option in ("requirement", "constraint"):
                    into = found if option == "requirement" else declared.constraints
                    _include(files, place.at(file.parent), value, into)
                elif option in ("index-url", "extra-index-url"):
                    declared.indexes.append(value.partition(" ")[0])
                elif option not in _IGNORED:
                    found.append(_need(value, place))
            except GraftError as error:
                raise Unsatisfiable(f"{shown}, line {number}: {error}") from None
    return declared


def _include(
    files: list[tuple[Path, list[Need]]], place: Place, name: str, into: list[Need]
) -> None:
    if "://" in name:
        raise Unsatisfiable("a file that it includes must be in the repo, and not at a URL")
    file = place.path(name)
    if not any(file == known and into is found for known, found in files):
        files.append((file, into))
    if len(files) > MAX_FILES:
        raise Unsatisfiable(f"it includes more than the limit of {MAX_FILES} files")


def _decode(file: Path) -> str:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Unsatisfiable(f"{file.name} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    content = file.read_bytes()
    # PowerShell's `pip freeze > requirements.txt` writes UTF-16.
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # What does not decode is as a rule in a comment; elsewhere, its line is refused.
    return content.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each logical line without its comment, and the number of the line on which it starts."""
    parts: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _split(line: str) -> tuple[str, str]:
    """The line's option, if it has one, and the rest."""
    found = re.fullmatch(r"(?:--([\w-]+)|-(\w))[=\s]*(.*)", line, re.DOTALL)
    if found is None:
        return "", line
    option = found[1] or _SHORT.get(found[2], found[2])
    if option not in _KNOWN:
        raise Unsatisfiable(f"unknown option {option!r}; {suggest(option, _KNOWN)}")
    return option, found[3].strip("\"'")


def _need(text: str, place: Place) -> Need:
    requirement, *options = re.split(r"\s--(?=[a-z])", text)
    hashes = [each[5:].strip() for each in options if re.match(r"hash[=\s]", each)]
    return replace(Need.parse(requirement, place), hashes=checked_hashes(hashes))
