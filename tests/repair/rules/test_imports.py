import pytest

from grafthost.repair.rules import missing_import, moved_in_a_library, moved_module, renamed_name

HELPER = "def double(n):\n    return n * 2\n"
GONE = "ModuleNotFoundError: No module named '{}'"
MOVES = [
    ("old", "new", "import os, old\nold.double(1)\n", "import os, new\nnew.double(1)\n"),
    ("old", "new", "import old\nnew = old.double\n", "import new as old\nnew = old.double\n"),
    ("old", "a.new", "import old as o  # old\n", "import a.new as o  # old\n"),
    ("a.old", "b.new", "import a.old\na.old.double(1)\n", "import b.new\nb.new.double(1)\n"),
    (
        "old",
        "new",
        "from old import (\n  double,  # é\n)\n",
        "from new import (\n  double,  # é\n)\n",
    ),
    (
        "old",
        "new",
        "def f():\n    from old import double\n",
        "def f():\n    from new import double\n",
    ),
    ("pkg.old", "pkg.sub.new", "from .old import double\n", "from .sub.new import double\n"),
    ("pkg.old", "pkg.new", "from . import old, stays\n", "from . import new as old, stays\n"),
    (
        "pkg.old",
        "new",
        "from pkg import old, stays\n",
        "import new as old\nfrom pkg import stays\n",
    ),
    (
        "pkg.old",
        "new",
        "if 1: from . import stays, old\n",
        "if 1: import new as old; from . import stays\n",
    ),
]


def path(module):
    return module.replace(".", "/") + ".py"


@pytest.mark.parametrize(("old", "new", "before", "after"), MOVES)
def test_an_import_follows_its_module(broken, saved, old, new, before, after):
    case = broken(
        {path(old): HELPER, "pkg/stays.py": "", "pkg/user.py": saved(before)},
        {path(old): None, path(new): HELPER},
        error=GONE.format(old),
    )
    assert next(moved_module(case)).files == {"pkg/user.py": saved(after)}


def test_a_move_is_found_in_history_when_no_commit_is_known_to_be_good(broken):
    commits = [{"a.py": HELPER}, {"a.py": None, "b.py": HELPER}, {"b.py": None, "c.py": HELPER}]
    case = broken(*commits, {"user.py": "import a as x\n"}, error=GONE.format("a"), is_new=True)
    plain, with_forwarder = moved_module(case)
    assert plain.files == {"user.py": b"import c as x\n"}
    assert b"sys.modules[__name__] = c" in with_forwarder.files["a.py"]


def test_a_file_that_moved_keeps_what_its_relative_imports_meant(broken):
    user = "from .helper import double\n\nanswer = double(21)\n"
    case = broken(
        {"pkg/helper.py": HELPER, "pkg/user.py": user},
        {"pkg/user.py": None, "pkg/sub/user.py": user},
        error=GONE.format("pkg.sub.helper"),
        at=("pkg/sub/user.py", 1),
    )
    assert next(moved_module(case)).files == {"pkg/sub/user.py": user.replace(".h", "..h").encode()}


def test_a_deleted_module_is_not_replaced_by_one_with_a_similar_name(broken):
    change = {"util.py": None, "utils.py": "OTHER = 1\n"}
    case = broken(
        {"util.py": HELPER, "user.py": "import util\n"}, change, error=GONE.format("util")
    )
    assert list(moved_module(case)) == []


TWICE = HELPER.replace("double", "twice")
RENAMES = [
    ({"m.py": TWICE}, "from m import double\ndouble(1)\n", "from m import twice\ntwice(1)\n"),
    ({"m.py": TWICE}, "import m\nm.double(x.double)\n", "import m\nm.twice(x.double)\n"),
    ({"m.py": "", "n.py": HELPER}, "from m import double\n", "from n import double\n"),
    (
        {"m.py": "", "n.py": HELPER},
        "import m\nm.double(1)\n",
        "from n import double\nimport m\ndouble(1)\n",
    ),
    ({"m.py": TWICE.replace("*", "/")}, "from m import double\n", None),
    ({"m.py": TWICE + HELPER.replace("double", "dup")}, "from m import double\n", None),
]


@pytest.mark.parametrize(("change", "before", "after"), RENAMES)
def test_a_name_is_followed_only_to_the_same_definition(broken, saved, change, before, after):
    error = "ImportError: cannot import name 'double' from 'm' (m.py)"
    case = broken({"m.py": HELPER, "user.py": saved(before)}, change, error=error)
    wanted = [{"user.py": saved(after)}] if after else []
    assert [remedy.files for remedy in renamed_name(case)] == wanted


@pytest.mark.parametrize(
    ("old", "new", "is_followed"),
    [
        ("DAYS = 30", "TIMEOUT = 30", False),
        ("class DAYS(Exception): pass", "class Late(Exception): pass", False),
        ("DAYS = 30", "REFUND_DAYS = 30", True),
        ("DAYS = 30\nprint(DAYS)", "PERIOD = 30\nprint(PERIOD)", True),
    ],
)
def test_an_equal_value_alone_shows_no_rename(broken, old, new, is_followed):
    error = "ImportError: cannot import name 'DAYS' from 'm' (m.py)"
    case = broken({"m.py": old, "user.py": "from m import DAYS"}, {"m.py": new}, error=error)
    assert len(list(renamed_name(case))) == is_followed


def undefined(broken, name, *versions):
    error = f"NameError: name '{name}' is not defined"
    return broken(*({"m.py": each} for each in versions), error=error, kind="run", at=("m.py", 1))


def test_a_use_in_the_same_file_follows_a_rename(broken):
    case = undefined(broken, "double", HELPER, f"{TWICE}x = double(2)\n")
    assert next(renamed_name(case)).files == {"m.py": f"{TWICE}x = twice(2)\n".encode()}


@pytest.mark.parametrize(
    ("name", "old", "new", "added"),
    [
        ("json", "", "import os\njson.dumps(re.I)\n", "import json\nimport re\n"),
        ("P", "from a import b, Path as P\n", "import os\nP()\n", "from a import Path as P\n"),
        ("datetime", "", "datetime.now()\n", None),
        ("time", "", "time()\n", None),
        ("antigravity", "", "antigravity.geohash\n", None),
    ],
)
def test_a_missing_import_comes_from_history_or_the_standard_library(broken, name, old, new, added):
    remedies = missing_import(undefined(broken, name, old, new))
    assert [each.files["m.py"].decode() for each in remedies] == ([added + new] if added else [])


def test_a_librarys_move_is_followed_and_its_new_package_declared(broken):
    files = {"requirements.txt": "jinja2\n", "m.py": "from jinja2 import Markup, Template\n"}
    case = broken(files, error="ImportError: cannot import name 'Markup' from 'jinja2'")
    assert next(moved_in_a_library(case)).files == {
        "m.py": b"from markupsafe import Markup\nfrom jinja2 import Template\n",
        "requirements.txt": b"jinja2\nmarkupsafe\n",
    }
