"""The pytest plugin on an author's machine. It reads a folder as the host reads a checkout.

pytest loads it for every project, so imports are late.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from graft_worker.plan import Plan
    from grafthost.repos.checkouts import Checkout

pytest_plugins = ["graft_worker.authoring.fixtures"]


def pytest_addoption(parser: pytest.Parser) -> None:
    advice = "a folder with one of the agent's skills; `graft check` fetches them instead"
    parser.addoption("--graft-skill", action="append", default=[], metavar="DIR", help=advice)


@pytest.fixture(scope="session")
def _graft_plan(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> "Plan":
    from graft_worker.plan import Package, Plan
    from grafthost.repos.checkouts import Build
    from grafthost.runtime.boxes import describe

    root, started_in = pytestconfig.rootpath, pytestconfig.invocation_params.dir
    tested = _read(root, is_skill=False)
    if Build((tested,)).offers_only_a_skill:
        tested = _read(root, is_skill=True)
    skills = [_read(started_in / each, is_skill=True) for each in pytestconfig.option.graft_skill]
    box = tmp_path_factory.mktemp("box")
    return Plan(
        packages=[
            replace(Package(**describe(each, each.tree, box)), root=each.root)
            for each in (tested, *skills)
        ],
        metadata=box,
        scratch=box,
        data_dir=box,
        preload=True,
        memory_bytes=0,
        door_port=None,
        variables={},
    )


def _read(folder: Path, is_skill: bool) -> "Checkout":
    from grafthost.errors import GraftError
    from grafthost.repos import manifest
    from grafthost.repos.checkouts import Checkout
    from grafthost.repos.sources import UNCOMMITTED, Pin, Source

    folder = folder.resolve()
    pin = Pin(source=Source(url=str(folder)), commit=UNCOMMITTED)
    try:
        if not folder.is_dir():
            raise GraftError("there is no such folder")
        return Checkout(pin, folder, manifest.read(folder, pin.source, is_skill), is_skill)
    except GraftError as error:
        raise pytest.fail.Exception(f"{folder}: {error}", pytrace=False) from None
