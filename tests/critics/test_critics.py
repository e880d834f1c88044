import pytest

from grafthost.critics import BUILT_IN, Change
from grafthost.critics.change import Side
from grafthost.grants import Requests
from tests.support import repos

TOKEN = "ghp_" + "a1" * 18
BEFORE = {
    "a.py": f"import os\nOLD = '{TOKEN[:-1]}x'\nURL = 'https://known.example'\n",
    "helper.py": "",
    "build/run.py": "",
}


def findings(folder, files, *, packages=(), requests=None, allowed=None):
    old, new = repos.write(folder / "old", BEFORE), repos.write(folder / "new", BEFORE | files)
    after = Side(new, {"pluggy", *packages}, requests or Requests())
    change = Change(Side(old, {"pluggy"}, Requests()), after, list(files), [new], allowed)
    return {(critic.__name__, each.blocks) for critic in BUILT_IN for each in critic(change)}


def plus(text):
    return {"a.py": BEFORE["a.py"] + text + "\n"}


@pytest.mark.parametrize(
    ("files", "critic", "blocks"),
    [
        (plus(f"KEY = '{TOKEN}'"), "secrets", True),
        (plus("TO = 'EMAIL_3fa9c2d1e0@example.org'"), "placeholders", True),
        (plus("open('../../secrets')"), "escapes", True),
        (plus("open('/graft/repos/agent/a.txt')"), "escapes", True),
        ({"a.py.orig": ""}, "litter", True),
        ({"dist/a.tar.gz": ""}, "litter", True),
        (plus("def f():\n    from nowhere.sub import g"), "unprovided_imports", True),
        ({"tests/conftest.py": "import pytest"}, "tests_and_ci", False),
        ({".github/workflows/ci.yml": ""}, "tests_and_ci", False),
        (plus("try:\n    os.sync()\nexcept:  # noqa\n    os.sync()"), "lint", False),
        (plus("try:\n    os.sync()\nexcept OSError:\n    pass"), "lint", False),
        (plus("def f(x):\n" + "    if x: x -= 1\n" * 12), "lint", False),
        (plus("while True:\n    os.sync()"), "endless_loops", False),
        (plus("HOST = 'http://10.1.2.3:80'"), "addresses", False),
        (plus("x = 1\n" * 101), "size", False),
    ],
)
def test_each_fault_is_found_by_its_critic_alone(tmp_path, files, critic, blocks):
    assert findings(tmp_path, files) == {(critic, blocks)}


@pytest.mark.parametrize(
    "files",
    [
        plus("import helper, json\nfrom . import sibling"),
        plus("try:\n    import maybe\nexcept ImportError:\n    maybe = None"),
        plus("while True:\n    break"),
        plus("AGAIN = 'https://known.example/other'\nTOKEN = os.environ['TOKEN']"),
        {"pkg/b.py": "PROMPT = '../prompt.md'", "build/new.py": ""},
        {"requirements.txt": "package==1.2.3.4"},
    ],
)
def test_ordinary_changes_pass(tmp_path, files):
    assert findings(tmp_path, files) == set()


def test_a_link_may_not_leave_the_repo(tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/link").symlink_to("../outside")
    assert findings(tmp_path, {"link": TOKEN}) == {("escapes", True)}


def test_packages_and_requests(tmp_path):
    assert findings(tmp_path, {}, packages=["py-yaml"], allowed=["Py_YAML"]) == {
        ("new_packages", False)
    }
    assert ("new_packages", True) in findings(tmp_path, {}, packages=["other"], allowed=[])
    assert findings(tmp_path, {}, requests=Requests(hosts=["x.example"])) == {
        ("wider_requests", False)
    }
