import pytest

from grafthost.repair.rules import BUILT_IN, smallest_revert


def numbers(**changed):
    return "".join(f"n{n} = {changed.get(f'n{n}', n)}\n" for n in range(30))


def test_reverts_grow_from_the_hunk_nearest_the_failure_to_everything(broken, saved):
    def version(**changed):
        return saved(numbers(**changed))

    case = broken(
        {"a.py": version(), "b.txt": "b"},
        {"a.py": version(n5=0), "new.txt": "new"},
        {"a.py": version(n5=0, n20=0), "b.txt": None},
        at=("a.py", 21),
        folder="agent",
    )
    remedies = list(smallest_revert(case))
    assert all(each.is_revert for each in remedies)
    assert [each.files for each in remedies] == [
        {"a.py": version(n5=0)},
        {"a.py": version(n20=0)},
        {"a.py": version()},
        {"b.txt": b"b"},
        {"new.txt": None},
        {"a.py": version(n5=0), "b.txt": b"b"},
        {"a.py": version(n20=0), "new.txt": None},
        {"a.py": version(), "b.txt": b"b", "new.txt": None},
    ]


def test_a_large_change_gets_a_bounded_number(broken):
    good = {f"m{n}.py": numbers() for n in range(20)}
    commits = [{path: numbers(n1=0, n9=0)} for path in good]
    assert len(list(smallest_revert(broken(good, *commits)))) <= 11


def test_half_a_change_that_leaves_a_name_undefined_is_not_offered(broken):
    good = {"a.py": "import b\n\n\ndef f():\n    return 1\n", "b.py": "x = 1\n"}
    bad = {"a.py": "import b, gone\n\n\ndef f():\n    return gone.g(b.y)\n", "b.py": "y = 1\n"}
    offered = [each.files for each in smallest_revert(broken(good, bad))]
    assert offered == [
        {"a.py": b"import b, gone\n\n\ndef f():\n    return 1\n"},
        {"a.py": good["a.py"].encode()},
        {path: text.encode() for path, text in good.items()},
    ]


def test_a_rename_is_undone_as_one(broken):
    case = broken({"a.txt": numbers()}, {"a.txt": None, "b.txt": numbers(), "README.md": "Hi"})
    assert next(smallest_revert(case)).files == {"a.txt": numbers().encode(), "b.txt": None}


def test_a_first_commit_has_nothing_to_go_back_to(broken):
    assert list(smallest_revert(broken({"a.py": "import gone"}, is_new=True))) == []


ODD_FILES = {
    "pyproject.toml": b"\xff\xfe[",
    "langgraph.json": '{"graphs": {"a": 1, "b": {"path": []}, "c": ":"}}',
    "requirements.txt": "-r ../../etc/passwd\n-r requirements.txt\n???",
    "setup.py": "install_requires = [x",
    "nul.py": "graft\0",
    "deep.py": "graft = " + "-" * 100_000 + "1",
    "long.py": "graft = " + "+".join("1" * 900),
    "coded.py": "# coding: nonsense\ngraft = 1",
    "my file.py": "from ..... import graft\nimport m\nm.x\n",
    "m.py": "y = 1",
}


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("entry_point", ""),
        ("hook", ""),
        ("import", "No module named 'yaml'"),
        ("import", "cannot import name 'Mapping' from 'collections'"),
        ("run", "module 'm' has no attribute 'x'"),
        ("run", "NameError: name 'x' is not defined"),
    ],
)
def test_no_rule_trips_over_files_that_make_no_sense(broken, kind, error):
    versions = {"had": ("a==1",), "has": ("a==2",)}
    case = broken(
        {"m.py": "x = 1"}, ODD_FILES, kind=kind, error=error, at=("nul.py", 9), **versions
    )
    remedies = [remedy for rule in BUILT_IN for remedy in rule(case)]
    assert remedies[-1].files == dict.fromkeys(ODD_FILES) | {"m.py": b"x = 1"}
