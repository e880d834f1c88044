import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.repair.rules import drifted_dependency, undeclared_dependency
from grafthost.repair.rules.tools import lists

PROJECT = '[project]\nname = "a"  # café\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\n'
DYNAMIC = (
    PROJECT
    + 'dynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "r/a.in"\n'
)
# The rule must add what is in «these», and remove what is in ⟦these⟧.
ADDED = {
    "empty list": {"pyproject.toml": PROJECT + 'dependencies = [«"pyyaml"»]\n'},
    "one line": {"pyproject.toml": PROJECT + "dependencies = ['a[b]'«, 'pyyaml'»]  # ]\n"},
    "lines": {"pyproject.toml": PROJECT + 'dependencies = [\n\t"a",  # "]\n«\t"pyyaml",\n»]\n'},
    "no last comma": {"pyproject.toml": PROJECT + 'dependencies = [\n  "a"«,»\n«  "pyyaml"\n»]\n'},
    "no list": {
        "pyproject.toml": PROJECT + '«dependencies = ["pyyaml"]\n»\n[tool.x]\ndependencies = []\n'
    },
    "poetry": {"pyproject.toml": POETRY + 'a = "1"\n«pyyaml = "*"\n»\n# Tools\n[tool.x]\n'},
    "requirements": {"pyproject.toml": PROJECT, "requirements.txt": "a  # b\n«pyyaml\n»"},
    "no last newline": {"requirements.txt": "a\nb«\npyyaml»"},
    "dynamic": {"pyproject.toml": DYNAMIC, "r/a.in": "a\n«pyyaml\n»"},
    "setup.py": {"setup.py": 'setup(\n    install_requires=["a"«, "pyyaml"»],\n)\n'},
    "setup.cfg": {"setup.cfg": "[options]\ninstall_requires =\n  a\n«  pyyaml\n»zip_safe = no\n"},
}
PINNED = {
    "project": {
        "pyproject.toml": PROJECT
        + 'dependencies = ["Lib[x]⟦>=1, <9⟧«==1.5» ; os_name != \\"a\\""]\n'
    },
    "bare": {"pyproject.toml": '[project]\nname = "lib"\ndependencies = ["lib«==1.5»"]\n'},
    "indirect": {"pyproject.toml": PROJECT + 'dependencies = ["a"«, "lib==1.5"»]\n'},
    "poetry": {
        "pyproject.toml": POETRY + 'a = "*"\nlib = { version = "⟦*⟧«1.5»", extras = ["x"] }\n'
    },
    "included": {"requirements.txt": "-r r/base.txt\n", "r/base.txt": "lib⟦>=1⟧«==1.5»  # why\n"},
    "setup.py": {"setup.py": "setup(install_requires=['lib⟦>1⟧«==1.5»'])\n"},
    "setup.cfg": {"setup.cfg": "[options]\ninstall_requires =\n  lib⟦>1⟧«==1.5»\n"},
}


def sides(marked, saved):
    """The files before, and those of them that change, after."""

    def side(text, kept, dropped):
        pieces = text.replace(dropped[1], dropped[0]).split(dropped[0])[::2]
        return saved("".join(pieces).replace(kept[0], "").replace(kept[1], ""))

    before = {path: side(text, "⟦⟧", "«»") for path, text in marked.items()}
    return before, {path: side(text, "«»", "⟦⟧") for path, text in marked.items() if "«" in text}


def missing(broken, module, *commits, **more):
    case = broken(*commits, error=f"ModuleNotFoundError: No module named '{module}'", **more)
    return [remedy.files for remedy in undeclared_dependency(case)]


@pytest.mark.parametrize("marked", ADDED.values(), ids=ADDED)
def test_a_dependency_is_added_where_the_repo_declares_them(broken, saved, marked):
    before, after = sides(marked, saved)
    assert missing(broken, "yaml", before) == [after]


def test_requirements_from_powershell_stay_in_utf_16(broken):
    files = {"requirements.txt": "a\r\n".encode("utf-16")}
    assert missing(broken, "yaml", files) == [
        {"requirements.txt": "a\r\npyyaml\r\n".encode("utf-16")}
    ]


@pytest.mark.parametrize(
    "commits",
    [
        [{"requirements.txt": "Odd_Name>=2\n"}, {"requirements.txt": ""}],
        [{"requirements.txt": "", "requirements-dev.txt": "odd-name>=2\n"}],
    ],
)
def test_the_repo_can_vouch_for_a_package_that_the_table_lacks(broken, commits):
    (files,) = missing(broken, "odd_name", *commits)
    assert files["requirements.txt"].lower().replace(b"_", b"-") == b"odd-name>=2\n"


FROM_GIT = (
    PROJECT + 'dependencies = ["odd"]\n[tool.uv.sources]\nodd.git = "https://example.org/odd"\n'
)
NEVER = {
    "unknown": ("odd", [{"requirements.txt": ""}]),
    "once the repo's own": ("emoji", [{"src/emoji.py": "a = 1"}, {"src/emoji.py": None}]),
    "once from a URL": (
        "odd",
        [{"requirements.txt": "odd @ https://example.org/odd.zip"}, {"requirements.txt": ""}],
    ),
    "once from git": ("odd", [{"pyproject.toml": FROM_GIT}, {"pyproject.toml": PROJECT}]),
    "already declared": ("yaml.nothing", [{"requirements.txt": "PyYAML"}]),
}


@pytest.mark.parametrize(("module", "commits"), NEVER.values(), ids=NEVER)
def test_no_package_is_guessed(broken, module, commits):
    assert missing(broken, module, *commits) == []


def test_the_files_other_missing_packages_are_offered_next(broken):
    code = "import yaml, os, pluggy, rich\nfrom bs4 import x\ntry:\n    import numpy\nexcept ImportError:\n    pass\n"
    offers = missing(broken, "yaml", {"a.py": code}, at=("a.py", 1), has=("rich==1",))
    assert [each["requirements.txt"] for each in offers] == [
        b"pyyaml\n",
        b"pyyaml\nbeautifulsoup4\n",
    ]


@pytest.mark.parametrize("marked", PINNED.values(), ids=PINNED)
def test_a_package_that_drifted_is_held_at_its_last_good_version(broken, saved, marked):
    before, after = sides(marked, saved)
    case = broken(before, kind="run", had=("lib==1.5", "a==1"), has=("Lib==2.0", "a==1"))
    assert [remedy.files for remedy in drifted_dependency(case)] == [after]


def test_the_package_that_the_failure_names_is_held_first_and_all_of_them_last(broken):
    names = ["a", "b", "c", "d", "pyyaml"]
    versions = {"had": [f"{n}==1" for n in names], "has": [f"{n}==2" for n in names]}
    case = broken({"requirements.txt": ""}, error="module 'yaml' has no attribute 'x'", **versions)
    offers = [each.files["requirements.txt"].split() for each in drifted_dependency(case)]
    assert (offers[0], [len(each) for each in offers]) == ([b"pyyaml==1"], [1, 1, 1, 5])


def test_an_upgrade_that_the_author_asked_for_is_no_drift(broken):
    case = broken({"requirements.txt": "lib>=2"}, had=("lib==1",), has=("lib==2",))
    assert list(drifted_dependency(case)) == []


GAPS = st.lists(st.sampled_from([" ", "\n", "\r\n", "\t", ' # "], \n'])).map("".join)
ITEMS = st.lists(st.tuples(GAPS, st.sampled_from(['"a"', "'b[c]'", '"d#\\"]"']), GAPS), max_size=4)


@given(ITEMS, st.booleans(), GAPS)
def test_any_list_gains_its_item_and_loses_no_character(items, comma, gap):
    text = f"x = [{','.join(map(''.join, items))}{',' * (comma and bool(items))}{gap}]"
    edited = lists.appended(text, 4, "new")
    assert tomllib.loads(edited)["x"] == [*tomllib.loads(text)["x"], "new"]
    rest = iter(edited)
    assert all(character in rest for character in text)
