import hypothesis
import pytest

from tests.support.host import Graft
from tests.support.models import Provider

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def provider_server():
    with Provider() as server:
        yield server


@pytest.fixture
def provider(provider_server):
    provider_server.reset()
    return provider_server


@pytest.fixture(scope="session")
def shared_graft(tmp_path_factory, provider_server):
    settings = {
        "model_list": [provider_server.deployment("balanced")],
        "router_settings": {"num_retries": 0},
    }
    with Graft(tmp_path_factory.mktemp("graft"), **settings) as graft:
        yield graft


@pytest.fixture
def graft(shared_graft, provider):
    """A running host with one model. Tests share it, each with agents of its own."""
    return shared_graft


@pytest.fixture(scope="session")
def bare_graft(tmp_path_factory):
    """A running host with no settings, and so no model."""
    with Graft(tmp_path_factory.mktemp("bare")) as graft:
        yield graft
