"""Virtual environments, keyed by runtime and requirements: a code-only push installs nothing."""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import importlib_metadata
import uv
from packaging.requirements import InvalidRequirement, Requirement

from grafthost.concurrency import Shared
from grafthost.errors import GraftError, Unavailable
from grafthost.folders import build_once, digest
from grafthost.settings.packages import PackageSettings

# Unpinned, so that the repo's own pins win.
WORKER_NEEDS = ("pluggy", "importlib-metadata", "pydantic")
INSTALL_SECONDS = 900
HOST_PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))


class Unsatisfiable(GraftError):
    """The requirements are at fault, and not the package index."""


@dataclass(frozen=True)
class Runtime:
    """The Python that a sandbox offers."""

    python: str
    version: str
    platform: str | None = None  # uv's name for it, where it is not the host's own

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])


@dataclass(frozen=True)
class Environment:
    folder: Path

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple((self.folder / "packages.txt").read_text().split())


class Environments:
    def __init__(self, cache: Path, settings: PackageSettings | None = None) -> None:
        self.settings = settings or PackageSettings()
        self._folder = cache / "environments"
        self._building: Shared[Path] = Shared()

    async def provide(
        self, runtime: Runtime, requirements: Iterable[str], known_good: Iterable[str] = ()
    ) -> Environment:
        """If it has to be built, prefer the `known_good` versions to the newest."""
        wanted = sorted({*WORKER_NEEDS, *map(_checked, requirements)})
        folder = self._folder / digest(vars(runtime), wanted)[:32]

        def build(aside: Path) -> None:
            _build(aside, runtime, wanted, list(known_good))

        if not folder.exists():
            await self._building.join(folder, lambda: asyncio.to_thread(build_once, folder, build))
        return Environment(folder)


def _checked(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise Unsatisfiable(f"the dependency {text!r} is not valid: {reason}") from None
    # uv would take a name such as tool.whl for a file.
    if requirement.url or re.search(r"\.(whl|zip|tar|t?[gbxl]z2?|zst|lzma)$", requirement.name):
        raise Unsatisfiable(
            f"{requirement.name} must come from the package index, not a URL or file"
        )
    return str(requirement)


def _build(folder: Path, runtime: Runtime, wanted: list[str], known_good: list[str]) -> None:
    # Installed with --target and made a venv afterwards: uv starts a venv's own Python, which
    # would run the packages' .pth files on the host.
    packages = folder / "lib" / f"python{runtime.minor}" / "site-packages"
    options = [
        f"--target={packages}",
        f"--python={HOST_PYTHON}",
        f"--python-version={runtime.version}",
    ]
    if runtime.platform:
        options.append(f"--python-platform={runtime.platform}")
    if runtime.minor == "{}.{}".format(*sys.version_info):
        options.append("--compile-bytecode")
    (folder / "constraints.txt").write_text("\n".join(known_good))
    _install(folder, [*options, "--constraints=constraints.txt", "--", *wanted])

    installed = importlib_metadata.distributions(path=[str(packages)])
    pins = sorted(f"{each.name}=={each.version}" for each in installed)
    (folder / "packages.txt").write_text("\n".join(pins))
    _make_venv(folder, packages, runtime)


def _install(folder: Path, arguments: list[str]) -> None:
    # Wheels only, and without any uv.toml: both would let repo code act on the host.
    command = [uv.find_uv_bin(), "pip", "install", "--no-config", "--no-build", "--color=never"]
    try:
        finished = subprocess.run(
            [*command, "--quiet", *arguments],
            cwd=folder,
            umask=0o022,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=INSTALL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable("index", f"installing took more than {INSTALL_SECONDS} s") from None
    if finished.returncode:
        said = " ".join(re.sub(r"[×╰─▶│├]|(?<=://)[^/@\s]+@", "", finished.stderr).split())  # noqa: RUF001
        if "No solution found" in said and not re.search(r"could not be queried|network was", said):
            raise Unsatisfiable(said)
        raise Unavailable("index", f"cannot install from the package index: {said}")


def _make_venv(folder: Path, packages: Path, runtime: Runtime) -> None:
    scripts = folder / "bin"
    (packages / "bin").mkdir(exist_ok=True)
    (packages / "bin").rename(scripts)
    for script in scripts.iterdir():
        if script.is_file() and (content := script.read_bytes()).startswith(b"#!"):
            first, _, rest = content.partition(b"\n")
            if b"python" in first or rest.startswith(b"'''exec'"):
                script.unlink()  # it may be a hard link into uv's cache
                script.write_bytes(b"#!/usr/bin/env python\n" + rest)
                script.chmod(0o755)
    for name in ("python", "python3"):
        (scripts / name).unlink(missing_ok=True)
        (scripts / name).symlink_to(runtime.python)
    settings = f"home = {Path(runtime.python).parent}\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(settings)
    for each in (folder, scripts, folder / "pyvenv.cfg"):
        each.chmod(0o755)  # a container's user is not the owner
