"""The folder that one worker lives in, and what is mounted beside it."""

import functools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from grafthost.common import paths
from grafthost.common.folders import build_once, digest, held
from grafthost.repos.checkouts import Checkout
from grafthost.repos.dependencies.layout import Importable, import_roots
from grafthost.repos.environments import Environment
from grafthost.repos.supply import compiler
from grafthost.repos.supply.pythons import Runtime
from grafthost.runtime.sandboxes.base import HOST_RUNTIME, TMP, Mount, Sandbox, Spec
from grafthost.settings import Limits


@dataclass(frozen=True)
class Provisions:
    """What the operator's grants add to a worker. Other provisions mean another worker."""

    variables: tuple[tuple[str, str], ...] = ()
    files: tuple[tuple[str, bytes], ...] = ()
    tunnels: tuple[str, ...] = ()
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)


NO_PROVISIONS = Provisions()


@dataclass(frozen=True)
class Contents:
    """What a worker is given. The default is nothing, which is enough to probe a sandbox."""

    checkouts: Sequence[Checkout] = ()
    environment: Environment | None = None
    data_dir: Path | None = None  # None gives one that ends with the worker
    writable: Checkout | None = None
    attached: Sequence[Mount] = ()
    preload: bool = False
    runs: int = 1
    # Given, they make it a standby, which imports these and gets the checkouts' files only later.
    imports: Sequence[str] | None = None
    # "{box}" in a value stands for the folder in which the worker finds `files`, and
    # "{port NAME}" for the port of one of the `tunnels`.
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    tunnels: Sequence[str] = ()
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # never written to disk

    def given(self, provisions: Provisions) -> Self:
        return replace(
            self,
            variables=dict(provisions.variables),
            files=dict(provisions.files),
            tunnels=provisions.tunnels,
            secrets=dict(provisions.secrets),
        )

    def is_like(self, other: Self) -> bool:
        """Would a worker be told the same for both? Then they differ only in their code."""

        def told(contents: Self) -> object:
            repos = [(each.pin.source, each.manifest) for each in contents.checkouts]
            return repos, replace(contents, checkouts=(), imports=None)

        return told(self) == told(other)


@dataclass
class Box:
    parent: Path
    cache: Path
    folder: Path = field(init=False)
    holds: ExitStack = field(default_factory=ExitStack)  # on the cache's folders that it mounts

    def __post_init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=self.parent))
        for name in ("box/door", "box/metadata", "scratch", "data", TMP):
            (self.folder / name).mkdir(parents=True)

    @property
    def door(self) -> Path:
        return self.folder / "box" / "door"

    def furnish(
        self,
        sandbox: Sandbox,
        runtime: Runtime,
        contents: Contents,
        limits: Limits,
        door_port: int | None,
        tunnel_ports: Mapping[str, int],
    ) -> Spec:
        box = Mount("box", self.folder / "box")
        worker = Mount("worker", _worker_code(self.cache))
        scratch = Mount("scratch", self.folder / "scratch", writable=True)
        data = Mount("data", contents.data_dir or self.folder / "data", writable=True)
        trees = [
            Mount(
                f"repos/{each.name}",
                each.tree if contents.imports is None else self._place_for(each),
                writable=each is contents.writable,
            )
            for each in contents.checkouts
        ]
        # Connecting to a socket counts as writing to it.
        mounts = [box, Mount("box/door", self.door, writable=True), worker, scratch, data, *trees]
        mounts += [Mount(TMP, self.folder / TMP, writable=True), *contents.attached]
        runtime = contents.environment.runtime if contents.environment else runtime
        importable = contents.environment.importable if contents.environment else {}
        python, programs = runtime.python, "/usr/local/bin:/usr/bin:/bin"
        if contents.environment:
            mounts.append(Mount("env", contents.environment.folder))
            python = f"{sandbox.locate(mounts[-1])}/bin/python"
            programs = f"{Path(python).parent}:{programs}"

        for mount in mounts:
            if mount.folder.is_relative_to(self.cache):
                self.holds.enter_context(held(mount.folder))
        own = {
            "PATH": programs,
            "PYTHONPATH": sandbox.locate(worker),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "HOME": sandbox.locate(scratch),
            "LANG": "C.UTF-8",
            "USER": "agent",
        }
        marks = {f"{{port {name}}}": str(port) for name, port in tunnel_ports.items()}
        marks["{box}"] = sandbox.locate(box)
        plan = {
            "packages": [
                describe(
                    checkout,
                    Path(sandbox.locate(tree)),
                    box.folder / "metadata",
                    importable.get(checkout.name, ()),
                )
                for checkout, tree in zip(contents.checkouts, trees, strict=True)
            ],
            "scratch": sandbox.locate(scratch),
            "data_dir": sandbox.locate(data),
            "preload": contents.preload,
            "imports": contents.imports,
            "memory_bytes": limits.memory_mb << 20,
            "door_port": door_port,
            "tunnel_ports": list(tunnel_ports.values()),
            # Set from inside: the program that starts a sandbox is not confined, and would obey
            # a variable such as LD_PRELOAD.
            "variables": {
                name: re.sub(r"\{[\w ]+\}", lambda found: marks.get(found[0], found[0]), value)
                for name, value in contents.variables.items()
                if name not in own
            },
        }
        for name, content in contents.files.items():
            (box.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (box.folder / name).write_bytes(content)
        (box.folder / "plan.json").write_text(json.dumps(plan))
        for mount in (box, *(mount for mount in mounts if mount.writable)):
            _give(mount.folder, sandbox.uid)
        return Spec(
            command=[python, "-s", "-m", "graft_worker", sandbox.locate(box)],
            environment=own,
            mounts=mounts,
            runtime=runtime,
            limits=limits,
            runs=contents.runs,
            door_port=door_port,
            tunnel_ports=list(tunnel_ports.values()),
        )

    def fill(self, checkouts: Sequence[Checkout]) -> None:
        """Give a standby its files. Nothing can be mounted in a sandbox that has started."""
        for each in checkouts:
            place = self._place_for(each)
            copy = os.link if place.stat().st_dev == each.tree.stat().st_dev else shutil.copy
            shutil.copytree(each.tree, place, symlinks=True, copy_function=copy, dirs_exist_ok=True)

    def _place_for(self, checkout: Checkout) -> Path:
        (place := self.folder / "repos" / checkout.name).mkdir(parents=True, exist_ok=True)
        return place


def describe(
    checkout: Checkout, tree: Path, metadata: Path, importable: Sequence[Importable] = ()
) -> dict[str, Any]:
    """The checkout as the plan lists it. `importable` has its own project first."""
    project = checkout.manifest.project
    own, *others = importable or [Importable("", "0", import_roots(checkout.place))]
    version = own.version if project.version == "0" else project.version
    _write_metadata(metadata, project.name, version, own.entry_points | project.entry_points)
    for each in (own, *others):
        _write_metadata(metadata, each.name, each.version, each.entry_points)
    roots = [tree / root for each in (own, *others) for root in each.roots]
    return {
        "name": checkout.name,
        "root": str(tree / checkout.pin.source.path),
        "import_roots": list(map(str, dict.fromkeys(roots))),
        "is_skill": checkout.is_skill,
        "manifest": checkout.manifest.model_dump(mode="json"),
    }


def _write_metadata(
    metadata: Path, name: str, version: str, entry_points: dict[str, dict[str, str]]
) -> None:
    """A bare checkout has none, so write the little that entry points and `version()` need."""
    info = metadata / f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:128]}.dist-info"
    if name and not info.exists():
        info.mkdir()
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        (info / "METADATA").write_text(fields, "utf-8")
        lines = []
        for group, members in entry_points.items():
            lines += [f"[{group}]", *(f"{key} = {value}" for key, value in members.items())]
        (info / "entry_points.txt").write_text("\n".join(lines), "utf-8")


def _give(folder: Path, uid: int) -> None:
    """A host that is root runs containers as another user."""
    if folder.stat().st_uid != uid:
        for parent, folders, files in os.walk(folder):
            for name in (*folders, *files):
                os.lchown(Path(parent, name), uid, -1)
        os.chown(folder, uid, -1)


@functools.cache
def _worker_source() -> tuple[Path, str]:
    source = paths.bundled("sandbox") / "graft_worker"
    files = [path for path in sorted(source.rglob("*")) if path.suffix in (".py", ".md")]
    return source, digest([(path.name, path.read_text("utf-8")) for path in files])[:32]


def _worker_code(cache: Path) -> Path:
    """A compiled copy of the worker, which an upgrade of Graft cannot change under a run."""
    source, version = _worker_source()

    def copy(folder: Path) -> None:
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755)
        for module in compiler.link_known(folder, HOST_RUNTIME.bytecode):
            module.compile()

    return build_once(cache / "workers" / version, copy)
