"""Runs build backends, each in a sandbox of its own with no network."""

from dataclasses import dataclass
from pathlib import Path

from grafthost.common.formats import validate
from grafthost.repos.dependencies.needs import Table, Unsatisfiable
from grafthost.repos.environments import Environment
from grafthost.repos.supply.pythons import Runtime
from grafthost.runtime.boxes import Contents
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.sandboxes.base import Mount, Sandbox

BUILD_SECONDS = 900
LOG_CHARACTERS = 8_000


class _Answer(Table):
    lacking: list[str]


@dataclass(frozen=True)
class Confined:
    launcher: Launcher
    sandbox: Sandbox

    @property
    def scratch(self) -> Path:
        return self.launcher.boxes

    async def runtime(self) -> Runtime:
        return await self.sandbox.runtime()

    async def build(
        self, environment: Environment, source: Path, folder: str, given: list[str], output: Path
    ) -> list[str]:
        mount = Mount("source", source.parent if source.is_file() else source)
        inside = Path(self.sandbox.locate(mount), source.relative_to(mount.folder))
        contents = Contents(environment=environment, data_dir=output, attached=[mount])
        job = {"job": "wheel", "source": str(inside), "folder": folder, "given": given}
        async with self.launcher.fresh(self.sandbox, contents) as worker:
            outcome = await worker.do(job, BUILD_SECONDS)
        if outcome.error:
            printed = outcome.log[-LOG_CHARACTERS:]
            last_line = printed.strip().rpartition("\n")[2][:300]
            raise Unsatisfiable(f"{outcome.error.message}: {last_line}".strip(": "), printed)
        return validate(_Answer, outcome.output, "its build's answer").lacking
