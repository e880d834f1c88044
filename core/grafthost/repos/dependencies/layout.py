"""The folders from which a project's modules are imported."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from grafthost.common.formats import read_toml
from grafthost.repos.dependencies.needs import Place
from grafthost.repos.manifest import FILE

# Settings under [tool] that name the folder that holds the packages, or else a package itself.
_HOLDERS = (
    *("setuptools/packages/find/where", "setuptools/package-dir/", "poetry/packages/from"),
    *("hatch/build/sources", "hatch/build/targets/wheel/sources", "pdm/build/package-dir"),
    *("uv/build-backend/module-root", "maturin/python-source"),
)
_PACKAGES = ("hatch/build/packages", "hatch/build/targets/wheel/packages")


@dataclass(frozen=True)
class Importable:
    """A project that is imported from where it lies in its repo."""

    name: str
    version: str
    roots: list[Path]  # from the top of the repo
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)


def import_roots(place: Place, built: Iterable[str] = ()) -> list[Path]:
    """`built` lists the files of the project's wheel, where one had to be made."""
    file = place.path(FILE)
    tools = read_toml(file).get("tool") if file.is_file() else None
    names = [name for key in _HOLDERS for name in _strings(tools, key.split("/"))]
    packages = [name for key in _PACKAGES for name in _strings(tools, key.split("/"))]
    names += [str(PurePosixPath(name).parent) for name in packages]
    folders = [*map(place.path, names), *_holders_of(built, place), place.path("src")]
    found = [folder for folder in folders if folder.is_dir() and folder != place.folder]
    return [folder.relative_to(place.tree) for folder in dict.fromkeys([*found, place.folder])]


def _strings(value: Any, keys: list[str]) -> Iterator[str]:
    """Each string at the end of the keys, through any lists on the way."""
    if isinstance(value, list):
        for each in value:
            yield from _strings(each, keys)
    elif isinstance(value, dict) and keys:
        yield from _strings(value.get(keys[0]), keys[1:])
    elif isinstance(value, str) and not keys:
        yield value


def _holders_of(built: Iterable[str], place: Place) -> Iterator[Path]:
    """The nearest folders that hold the wheel's modules, by one file from each package."""
    samples = {name.partition("/")[0]: name for name in built if name.endswith(".py")}
    nearby = [place.folder, *sorted(place.folder.glob("*/")), *sorted(place.folder.glob("*/*/"))]
    for name in samples.values():
        holders = [folder for folder in nearby if (folder / name).is_file()]
        yield from (place.path(str(folder)) for folder in holders[:1])
