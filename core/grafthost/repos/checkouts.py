"""An agent and its skills, each as the files of one commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from grafthost.graphs.graph import Workflow
from grafthost.repos import manifest
from grafthost.repos.dependencies.needs import Place
from grafthost.repos.failures import Broken, Failure, Kind
from grafthost.repos.manifest import Manifest, Project
from grafthost.repos.options import Options
from grafthost.repos.sources import Pin, Source


@dataclass(frozen=True)
class Checkout:
    pin: Pin
    tree: Path
    manifest: Manifest
    is_skill: bool = False

    @classmethod
    def plain(cls, pin: Pin, tree: Path) -> "Checkout":
        return cls(pin, tree, Manifest(project=Project(name=pin.source.short_name)))

    @property
    def root(self) -> Path:
        return self.tree / self.pin.source.path

    @property
    def place(self) -> Place:
        return Place(self.tree, manifest.inside(self.tree, self.pin.source.path))

    @property
    def name(self) -> str:
        return canonicalize_name(self.manifest.project.name)


@dataclass(frozen=True)
class Build:
    checkouts: tuple[Checkout, ...]  # the agent's comes first

    @property
    def pins(self) -> tuple[Pin, ...]:
        return tuple(checkout.pin for checkout in self.checkouts)

    @property
    def options(self) -> Options:
        return self.checkouts[0].manifest.options

    @property
    def workflow(self) -> Workflow | None:
        return self.checkouts[0].manifest.workflow

    @property
    def offers_only_a_skill(self) -> bool:
        first = self.checkouts[0]
        groups = first.manifest.project.entry_points.keys() & {manifest.AGENTS, manifest.SKILLS}
        is_agent = (
            first.manifest.entry or self.workflow or (first.root / "instructions.md").exists()
        )
        offers_tools = groups or first.manifest.has_skill_folders or self.options.mcp
        return bool(offers_tools) and not (is_agent or manifest.AGENTS in groups)

    def index_of(self, source: Source) -> int:
        return [pin.source for pin in self.pins].index(source)

    def broken(self, kind: Kind, message: str, origin: int = 0, traceback: str = "") -> Broken:
        return broken(kind, message, self.pins[origin], self.pins, traceback)


def broken(
    kind: Kind, message: str, origin: Pin, pins: Sequence[Pin], traceback: str = ""
) -> Broken:
    return Broken(
        Failure(kind=kind, message=message, traceback=traceback, origin=origin, pins=tuple(pins))
    )
