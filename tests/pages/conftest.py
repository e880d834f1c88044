"""One browser and one signed-in page serve each module. It gives the `graft`."""

import pytest

from tests.support.browser import DESKTOP, chromium, signed_in


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def admin(browser, graft):
    return signed_in(browser, graft)


@pytest.fixture
def page(admin):
    """A script's error, or a breach of the content security policy, fails the test."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Security Policy" in line.text and faults.append(line.text),
    }
    for event, listener in listeners.items():
        admin.on(event, listener)
    admin.set_viewport_size(DESKTOP)
    yield admin
    for event, listener in listeners.items():
        admin.remove_listener(event, listener)
    admin.unroute_all()
    admin.goto("about:blank")
    assert faults == []
