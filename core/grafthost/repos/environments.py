"""Virtual environments, keyed by runtime and requirements: a code-only push installs nothing."""

import asyncio
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from email import message_from_string
from pathlib import Path

from grafthost.common.concurrency import Shared
from grafthost.common.folders import build_once, digest, touch
from grafthost.common.formats import read_toml
from grafthost.errors import Unavailable
from grafthost.repos.checkouts import Checkout
from grafthost.repos.dependencies.layout import Importable
from grafthost.repos.dependencies.needs import Need, Unsatisfiable
from grafthost.repos.supply import compiler, installer
from grafthost.repos.supply.pythons import Pythons, Runtime
from grafthost.settings.packages import PackageSettings

# Unpinned, so that the repo's own pins win.
WORKER_NEEDS = tuple(map(Need, ("pluggy", "importlib-metadata", "pydantic")))


@dataclass(frozen=True)
class Order:
    """All that an environment holds, and so its key."""

    runtime: Runtime
    needs: Sequence[Need]
    constraints: Sequence[Need] = ()
    overrides: Sequence[Need] = ()
    preferred: Sequence[str] = ()  # name==version, kept wherever the rest allows
    wheels: Sequence[Path] = ()  # what these need is already among `needs`
    provided: Sequence[str] = ()  # names that the index must not supply

    def files(self, built: Iterable[str] = ()) -> dict[str, str]:
        """For uv to read. A wheel that was `built` here cannot have a published file's hash."""
        unhashed = set(built)

        def lines(needs: Iterable[Need]) -> str:
            hashed = ((need, () if need.name in unhashed else need.hashes) for need in needs)
            return "\n".join(sorted({" --hash=".join([str(need), *each]) for need, each in hashed}))

        return {
            "requirements": lines([*WORKER_NEEDS, *self.needs]),
            "constraints": lines(replace(need, extras=frozenset()) for need in self.constraints),
            "overrides": lines(self.overrides),
            "excludes": "\n".join(sorted(self.provided)),
        }


@dataclass(frozen=True)
class Environment:
    folder: Path
    runtime: Runtime
    # By checkout: the project itself, then those that it depends on by path.
    importable: Mapping[str, Sequence[Importable]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple((self.folder / "packages.txt").read_text().split())

    @property
    def compiled(self) -> Path:
        """Exists once nothing is left to compile."""
        return self.folder / "compiled"

    def import_path(self, checkouts: Sequence[Checkout]) -> list[Path]:
        """The folders from which the agent imports, as the host sees them."""
        roots = [
            checkout.tree / root
            for checkout in checkouts
            for project in self.importable[checkout.name]
            for root in project.roots
        ]
        return [*roots, _site_packages(self.folder, self.runtime)]

    def strays_from(self, versions: Sequence[str]) -> bool:
        names = {each.partition("==")[0] for each in versions}
        return any(each.partition("==")[0] in names for each in {*self.packages} - {*versions})


class Environments:
    def __init__(self, cache: Path, settings: PackageSettings) -> None:
        self.cache = cache
        self.settings = settings
        self.pythons = Pythons(cache / "pythons", self.settings.download_python)
        self._building: Shared[Path] = Shared()

    async def provide(
        self, order: Order, known_good: Sequence[str] = (), built: Mapping[str, Path] | None = None
    ) -> Environment:
        """It keeps to the `known_good` versions where it can, and may use the `built` wheels."""
        indexes = [(index.url, index.default) for index in self.settings.indexes]
        wheels = sorted(map(str, order.wheels))
        key = digest(vars(order.runtime), order.files(), order.preferred, wheels, indexes)
        folder = self.cache / "environments" / key[:32]
        # The usual one may have been lost, and made again from newer packages.
        if (
            known_good
            and touch(folder)
            and Environment(folder, order.runtime).strays_from(known_good)
        ):
            folder = folder.with_name(digest(key, known_good)[:32])

        def build(aside: Path) -> None:
            try:
                self._install(aside, order, known_good or order.preferred, built or {})
            except Unsatisfiable as error:
                if "not found in the package registry" in str(error):
                    self._check_index(aside, order.runtime)
                raise

        if not touch(folder):
            await self._building.join(folder, lambda: asyncio.to_thread(build_once, folder, build))
        return Environment(folder, order.runtime)

    def find_source(self, order: Order, names: Sequence[str]) -> Need:
        """The source archive to build for the last of `names`, none of which has a wheel."""
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            # Told what these depend on, uv has no cause to run their build backends.
            told = "".join(f'[[dependency-metadata]]\nname = "{name}"\n' for name in names)
            (folder / "uv.toml").write_text(told)
            installer.pip(
                self.settings,
                folder,
                *("compile", "requirements.txt", "--output-file=pylock.toml"),
                *_write(folder, order, names),
                *("--config-file=uv.toml", "--only-binary=:all:"),
                *(f"--no-binary={name}" for name in names),
            )
            packages = read_toml(folder / "pylock.toml")["packages"]
        source = {each["name"]: each.get("sdist", {}) for each in packages}.get(names[-1], {})
        if "url" not in source:
            raise Unsatisfiable(f"{names[-1]} has no wheel for this Python, and no source to build")
        pinned = [need for need in (*order.needs, *order.constraints) if need.name == names[-1]]
        hashes = [each for need in pinned for each in need.hashes]
        hashes = hashes or [":".join(pair) for pair in source.get("hashes", {}).items()]
        return Need(names[-1], origin=source["url"], hashes=tuple(hashes))

    def _check_index(self, folder: Path, runtime: Runtime) -> None:
        """An index that lacks even the worker's own needs is at fault, and not the repo."""
        options = [*_write(folder, Order(runtime, []), ()), "--no-build", "--no-deps", "--refresh"]
        try:
            installer.pip(self.settings, folder, "compile", "requirements.txt", *options)
        except Unsatisfiable as error:
            raise Unavailable("index", f"the package index is not working: {error}") from None

    def _install(
        self, folder: Path, order: Order, preferred: Sequence[str], built: Mapping[str, Path]
    ) -> None:
        def pip(*arguments: str) -> None:
            installer.pip(self.settings, folder, *arguments, "--no-build")

        # Installed with --target and made a venv afterwards: uv starts a venv's own Python, which
        # would run the packages' .pth files on the host.
        packages = _site_packages(folder, order.runtime)
        options = _write(folder, order, built)
        options += [f"--find-links={wheel.parent}" for wheel in built.values()]
        if preferred:  # uv keeps what it can of the file that it is about to replace
            (folder / "preferred.txt").write_text("\n".join(preferred))
            pip("compile", "requirements.txt", "--output-file=preferred.txt", *options)
            options.append("--constraints=preferred.txt")
        pip("install", f"--target={packages}", "--requirements=requirements.txt", *options)
        if order.wheels:
            wheels = map(str, order.wheels)
            pip("install", f"--target={packages}", "--no-deps", *order.runtime.uv_options, *wheels)
        for file in folder.glob("*.txt"):
            file.unlink()  # a sandbox need not learn the host's paths and indexes

        pins = sorted(map(_pin, packages.glob("*.dist-info/METADATA")))
        (folder / "packages.txt").write_text("\n".join(pins))
        _make_venv(folder, packages, order.runtime)
        if not compiler.link_known(packages, order.runtime.bytecode):
            Environment(folder, order.runtime).compiled.touch()


def _site_packages(folder: Path, runtime: Runtime) -> Path:
    return folder / "lib" / f"python{runtime.minor}" / "site-packages"


def _pin(metadata: Path) -> str:
    # Without the description, which takes most of the time to parse.
    fields = message_from_string(metadata.read_text("utf-8", "replace").partition("\n\n")[0])
    return f"{fields['Name']}=={fields['Version']}"


def _write(folder: Path, order: Order, built: Iterable[str]) -> list[str]:
    """Write the order's files, and return the options that go with its requirements."""
    files = order.files(built)
    for kind, text in files.items():
        (folder / f"{kind}.txt").write_text(text)
    given = [f"--{kind}={kind}.txt" for kind in files if kind != "requirements"]
    return [*given, *order.runtime.uv_options]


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
