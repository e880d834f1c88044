"""Turns source into wheels. The host installs what a build needs, and a sandbox runs it."""

import asyncio
import shutil
import tempfile
import zipfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qs, urlsplit

import importlib_metadata
from packaging.utils import canonicalize_name, parse_wheel_filename

from grafthost.common.folders import build_once, digest, remove, touch
from grafthost.common.formats import MAX_FILE_BYTES
from grafthost.repos.dependencies.needs import Declared, Need, Unsatisfiable
from grafthost.repos.environments import Environment, Environments, Order
from grafthost.repos.supply.downloads import download
from grafthost.repos.supply.installer import NoWheel
from grafthost.repos.supply.pythons import Runtime

MAX_SOURCE_BUILDS = 32
# A build names its backend, the backend names what else it needs, and then it builds.
BUILD_STEPS = 3


class Workplace(Protocol):
    """A sandbox, as far as making an environment needs one."""

    @property
    def scratch(self) -> Path: ...

    async def runtime(self) -> Runtime: ...

    async def build(
        self, environment: Environment, source: Path, folder: str, given: list[str], output: Path
    ) -> list[str]:
        """Leave a wheel in `output`, or return requirements that the build has not been `given`."""


@dataclass(frozen=True)
class Wheels:
    environments: Environments
    workplace: Workplace
    runtime: Runtime

    async def fill(self, order: Order, known_good: Sequence[str] = ()) -> Environment:
        """The order's environment, for which packages that have no wheel are built."""
        built: dict[str, Path] = {}
        wanting: list[str] = []
        while True:
            try:
                # A dependency of one that is being located may turn out to have no wheel either.
                if name := next((each for each in reversed(wanting) if each not in built), None):
                    names = [*(each for each in wanting if each != name), name]
                    source = await asyncio.to_thread(self.environments.find_source, order, names)
                    built[name] = await self.from_url(str(source.origin), source.hashes)
                else:
                    return await self.environments.provide(order, known_good, built)
            except NoWheel as error:
                new = [name for name in error.names if name not in wanting]
                if not new or len(wanting) >= MAX_SOURCE_BUILDS:
                    raise
                wanting.append(new[0])

    async def from_url(self, url: str, hashes: tuple[str, ...]) -> Path:
        folder = parse_qs(urlsplit(url).fragment).get("subdirectory", [""])[0]

        async def make(output: Path) -> None:
            async with self._scratch() as downloads:
                settings = self.environments.settings
                file = await asyncio.to_thread(download, settings, url, hashes, downloads)
                downloads.chmod(0o755)  # a container may run as another user
                file.chmod(0o644)
                await self._convert(file, folder, output)

        return await self._cached((url, hashes), make)

    async def from_tree(self, tree: Path, path: Path) -> Path:
        """From a project or an archive in a commit's files."""

        async def make(output: Path) -> None:
            if path.is_file():
                await self._convert(path, "", output)
            else:
                await self._build(
                    tree,
                    str(path.relative_to(tree)),
                    output,
                    path.name if path != tree else "the project",
                )

        return await self._cached(str(path), make)

    async def _cached(self, source: object, make: Callable[[Path], Awaitable[None]]) -> Path:
        folder = self.environments.cache / "wheels" / digest(source, vars(self.runtime))[:32]
        if not touch(folder):
            async with self._scratch() as output:
                await make(output)
                wheel = _only_wheel(output)
                await asyncio.to_thread(build_once, folder, lambda aside: shutil.copy(wheel, aside))
        return _only_wheel(folder)

    async def _convert(self, archive: Path, folder: str, output: Path) -> None:
        if archive.suffix == ".whl":
            await asyncio.to_thread(shutil.copy, archive, output)
        else:
            await self._build(archive, folder, output, archive.name)

    async def _build(self, source: Path, folder: str, output: Path, title: str) -> None:
        given: list[str] = []
        try:
            for _ in range(BUILD_STEPS):
                needs = [
                    each for each in map(Need.parse, given) if each.applies(self.runtime.markers)
                ]
                if elsewhere := next((need.name for need in needs if need.origin), None):
                    raise Unsatisfiable(f"its build needs {elsewhere} from outside the index")
                tools = await self.environments.provide(
                    Order(self.runtime, [Need("build"), *needs])
                )
                lacking = await self.workplace.build(tools, source, folder, given, output)
                if not lacking:
                    return
                given += lacking
            raise Unsatisfiable("its build backend keeps asking for more packages")
        except Unsatisfiable as error:
            message = f"{title} could not be built from source: {error}"
            raise Unsatisfiable(message, error.log) from None

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.workplace.scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(remove, folder)


def read(wheel: Path) -> tuple[Declared, list[str]]:
    """What a wheel says of itself, and the names of its files."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            about = [
                each
                for each in archive.infolist()
                if each.filename.partition("/")[0].endswith(".dist-info")
            ]
            if any(each.file_size > MAX_FILE_BYTES << 2 for each in about):
                raise ValueError("its metadata is too large")
            info = zipfile.Path(archive, f"{about[0].filename.partition('/')[0]}/")
            found = importlib_metadata.PathDistribution(info)  # type: ignore[arg-type]
            name, version, *_ = parse_wheel_filename(wheel.name)
            declared = Declared(canonicalize_name(name), str(version))
            declared.needs = [Need.parse(text) for text in found.requires or ()]
            for each in found.entry_points:
                declared.entry_points.setdefault(each.group, {})[each.name] = each.value
            return declared, archive.namelist()
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError, OSError) as error:
        raise Unsatisfiable(f"{wheel.name} is not a valid wheel: {error}") from None


def _only_wheel(folder: Path) -> Path:
    """A link is not followed: a build could point one at the host's files."""
    wheels = [each for each in folder.glob("*.whl") if each.is_file() and not each.is_symlink()]
    if len(wheels) != 1:
        raise Unsatisfiable(f"a build backend made {len(wheels)} wheels, and not one")
    return wheels[0]
