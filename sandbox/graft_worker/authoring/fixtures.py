"""The pytest fixtures. Imports are late, as pytest loads this for tests that use none of them."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from graft_worker.authoring.agent import AgentUnderTest
    from graft_worker.authoring.endpoint import Endpoint
    from graft_worker.loader import Agent
    from graft_worker.plan import Plan


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that takes `graft_eval` runs once for each case in evals/."""
    if "graft_eval" not in metafunc.fixturenames:
        return
    from graft_worker.authoring import evals

    files = evals.files(metafunc.config.rootpath)
    try:
        cases = [(file.stem, case) for file in files for case in evals.read(file)]
    except ValueError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if not cases:
        pytest.fail(evals.NONE, pytrace=False)
    names = [f"{stem}: {case.name}" for stem, case in cases]
    metafunc.parametrize("graft_eval", [case for _, case in cases], ids=names)


@pytest.fixture
def graft_agent(
    _graft_plan: "Plan",
    _graft_loaded: "Agent",
    _graft_endpoint: "Endpoint | None",
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator["AgentUnderTest"]:
    """This repo's agent or skill, with a scripted model, an empty data folder and no memories."""
    from graft_worker.authoring.agent import AgentUnderTest

    with _as_in_a_worker(_graft_plan, _graft_endpoint):
        yield AgentUnderTest(_graft_loaded, tmp_path_factory.mktemp("data"), _graft_endpoint)


@pytest.fixture(scope="session")
def _graft_endpoint() -> Iterator["Endpoint | None"]:
    from graft_worker.authoring.endpoint import Endpoint

    with ExitStack() as stack:
        endpoint = None
        with suppress(PermissionError):  # sandlock lets nothing listen, and `host` has no need to
            endpoint = stack.enter_context(Endpoint())
        yield endpoint


@pytest.fixture(scope="session")
def _graft_loaded(_graft_plan: "Plan", _graft_endpoint: "Endpoint | None") -> "Agent":
    from graft_worker import loader
    from graft_worker.plugins import LoadError

    sys.path[:0] = _import_path(_graft_plan)
    try:
        with _as_in_a_worker(_graft_plan, _graft_endpoint):
            return loader.load(_graft_plan)
    except LoadError as error:
        report = error.report(_graft_plan)
        told = f"{report['message']}\n{report['traceback']}"
        raise pytest.fail.Exception(told, pytrace=False) from None


@contextmanager
def _as_in_a_worker(plan: "Plan", endpoint: "Endpoint | None") -> Iterator[None]:
    """The working folder and the variables that repo code expects. Other tests keep their own."""
    from unittest import mock

    from graft_worker import clients

    with mock.patch.dict(os.environ), pytest.MonkeyPatch.context() as patch:
        patch.chdir(plan.packages[0].root)
        patch.setenv("PYTHONPATH", os.pathsep.join(_import_path(plan)), prepend=os.pathsep)
        if endpoint:
            clients.point_at_door(endpoint.server_port, "scripted")
        yield


def _import_path(plan: "Plan") -> list[str]:
    return [*(root for each in plan.packages for root in each.import_roots), str(plan.metadata)]
