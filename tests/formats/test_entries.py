"""An entry is imported under the name that the repo's own imports expect."""

import pytest

from tests.support import repos

RUN = repos.module("return helper.WORD")
HELPER = "WORD = 'found'"
LAYOUTS = {
    "a script and its neighbour": (
        "app/main.py",
        {"app/main.py": f"import helper\n{RUN}", "app/helper.py": HELPER},
    ),
    "a folder that is no package": (
        "app/main.py",
        {"app/main.py": f"from . import helper\n{RUN}", "app/helper.py": HELPER},
    ),
    "a package deep down": (
        "back-end/lib/app/main.py",
        {
            "back-end/lib/app/__init__.py": "",
            "back-end/lib/app/main.py": f"from app import helper\n{RUN}",
            "back-end/lib/app/helper.py": HELPER,
        },
    ),
    "a repo that is a package": (
        "main.py",
        {"__init__.py": "", "main.py": f"from . import helper\n{RUN}", "helper.py": HELPER},
    ),
    "a name that the library has": (
        "app/json.py",
        {"app/json.py": f"import helper\n{RUN}", "app/helper.py": HELPER},
    ),
    "a name that is no identifier": (
        "./01-hello.py",
        {"01-hello.py": f"import helper\n{RUN}", "helper.py": HELPER},
    ),
    "a module under src": (
        "main",
        {"src/main.py": f"import helper\n{RUN}", "src/helper.py": HELPER},
    ),
}


@pytest.mark.parametrize(("entry", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout(graft, entry, files):
    assert graft.add(files, entry=entry).output() == "found"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("gone:agent", "there is no module gone"),
        ("email:agent", "email has the name of one in Python's library"),
        ("gone.py:agent", "there is no file gone.py"),
        ("main:nmber", "main has no nmber; did you mean number?"),
        ("main:number", "main:number gives 3: name an agent of"),
        ("main:build", "main:build (at main.py:2) needs key"),
        (
            "broken.py:agent",
            "broken.py does not import: KeyError: 'UNSET' (at broken.py:2); if that",
        ),
        ("../main.py:agent", "inside the repo"),
    ],
)
def test_a_bad_entry_is_explained(graft, entry, cause):
    files = {
        "main.py": "number = 3\ndef build(key): ...",
        "broken.py": "import os\nos.environ['UNSET']",
    }
    assert cause in graft.add(files, entry=entry).run()["error"]


def test_an_entry_point_may_not_take_a_name_from_the_library(graft):
    files = {"pyproject.toml": repos.manifest("email"), "email.py": RUN}
    assert "email has the name of one in Python's library" in graft.add(files).run()["error"]


def test_empty_instructions_are_refused(graft):
    assert "instructions.md is empty" in graft.add({"instructions.md": "\ufeff\r\n"}).run()["error"]
