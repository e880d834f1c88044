"""What the host tells a worker before it starts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Package:
    """One checkout: the agent's, or a skill's."""

    name: str
    root: Path
    import_roots: list[str]
    is_skill: bool
    manifest: dict[str, Any]  # as the host read it


@dataclass(frozen=True)
class Plan:
    packages: list[Package]  # the agent comes first
    metadata: Path
    scratch: Path
    data_dir: Path
    preload: bool
    memory_bytes: int
    door_port: int | None  # None where the worker has a network of its own to listen on
    variables: dict[str, str]
    tunnel_ports: Sequence[int] = ()
    imports: Sequence[str] | None = None  # for a standby to make, before it is given the files

    @classmethod
    def read(cls, box: Path) -> "Plan":
        told = json.loads((box / "plan.json").read_bytes())
        return cls(
            packages=[
                Package(
                    each["name"],
                    Path(each["root"]),
                    each["import_roots"],
                    each["is_skill"],
                    each["manifest"],
                )
                for each in told["packages"]
            ],
            metadata=box / "metadata",
            scratch=Path(told["scratch"]),
            data_dir=Path(told["data_dir"]),
            preload=told["preload"],
            memory_bytes=told["memory_bytes"],
            door_port=told["door_port"],
            tunnel_ports=told["tunnel_ports"],
            variables=told["variables"],
            imports=told["imports"],
        )

    def shorten(self, text: str) -> str:
        """Spell paths in the text as the repo's author knows them."""
        for index, package in enumerate(self.packages):
            text = text.replace(f"{package.root}/", f"{package.name}/" if index else "")
        return text
