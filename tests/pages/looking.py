"""What tests do to a page, and expect of it."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.pages.planted import OVERRIDE, Reading


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def says(page, text, where="main"):
    expect(page.locator(where)).to_contain_text(text)


def is_sound(page):
    """Nothing serious for axe-core, and nothing wider than the screen."""
    page.wait_for_load_state()
    found = Axe().run(page).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def is_only_text(graft, path, fields):
    response = graft.api.get(path)
    read = Reading(response.text)
    assert response.status_code == (404 if "address" in fields else 200), path
    assert not read.names & {"plant", "onplant"} and OVERRIDE not in response.text, path
    assert [each for each in fields if f"<plant onplant=1>{each}" not in read.text] == [], path
