"""Builds a wheel from source, or says which packages the build still lacks."""

import os
import shutil
import tempfile
from pathlib import Path

from build import ProjectBuilder  # type: ignore[import-not-found, unused-ignore]

from graft_worker.jobs import Jobs

# A checkout has no history from which these plugins could work out a version.
_VERSION_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "PBR_VERSION"),
    *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
)


def perform(
    jobs: Jobs, key: str, source: str, folder: str, given: list[str]
) -> dict[str, list[str]]:
    project = _writable_copy(Path(source)) / folder
    if not (project / "PKG-INFO").exists():
        os.environ.update(dict.fromkeys(_VERSION_VARIABLES, "0.0.0"))
    builder = ProjectBuilder(project)
    lacking = builder.build_system_requires - set(given)
    lacking = lacking or builder.get_requires_for_build("wheel") - set(given)
    if not lacking:
        builder.build("wheel", jobs.plan.data_dir)
    return {"lacking": sorted(lacking)}


def _writable_copy(source: Path) -> Path:
    copy = Path(tempfile.mkdtemp(), "source")
    if source.is_dir():
        return Path(shutil.copytree(source, copy, symlinks=True))
    shutil.unpack_archive(source, copy)
    entries = list(copy.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else copy
