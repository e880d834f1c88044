"""The readers of dependency files agree with the tools that those files are written for."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from grafthost.errors import GraftError
from grafthost.repos.dependencies import locks, poetry, projects
from grafthost.repos.dependencies.layout import import_roots
from grafthost.repos.dependencies.needs import Place
from grafthost.repos.sources import Source
from grafthost.repos.supply.pythons import Runtime
from tests.support import repos

MARKERS = Runtime("python", "3.11.7").markers
COMMIT = "c" * 40


def place(folder, files):
    return Place(repos.write(folder, files), folder)


def wanted(place, extra=""):
    return list(map(str, projects.read(place).wants(extra, MARKERS)))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^0", ">=0,<1"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("*", ""),
        ("1.2.*", "==1.2.*"),
        ("1.2.3b1", "==1.2.3b1"),
        (">= 1.2 < 1.5, != 1.3", ">=1.2,<1.5,!=1.3"),
        ("^1.4 || ^2.0", ">=1.4,<3"),
        ("~2.7 || >=3.8", ">=2.7"),
    ],
)
def test_poetrys_versions(written, meant):
    assert SpecifierSet(poetry.specifier(written)) == SpecifierSet(meant)


def test_poetrys_tables(tmp_path):
    manifest = """
[tool.poetry]
name = "x"
extras = {pdf = ["Py_PDF"]}
[tool.poetry.dependencies]
Split = [{version = "1", python = "<3.11"}, {version = "2", python = "^3.11", extras = ["a"]}]
windows = {version = "*", platform = "win32"}
py-pdf = {version = "^4", optional = true}
"""
    here = place(tmp_path, {"pyproject.toml": manifest})
    assert wanted(here) == ["split[a]==2"]
    assert wanted(here, "pdf") == ["split[a]==2", "py-pdf<5,>=4"]


LINES = st.lists(st.sampled_from(["a==1", "b[x]>=2", "c", "d~=1.0"]), min_size=1, unique=True)


@given(
    LINES,
    st.sampled_from(["\n", "\r\n", "\r", "\n\n# naïve \\\n", "  # why\n", " \\\n\n", "\n--pre\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_requirements_file_means_the_same_however_it_is_saved(lines, between, encoding):
    with tempfile.TemporaryDirectory() as folder:
        files = {"requirements.txt": between.join(lines).encode(encoding)}
        assert wanted(place(Path(folder), files)) == lines


PIECES = ["a", "-e ", "-r ", "--hash=", "git+", "https://", "file:", "/", "..", ".", "@", " ", "["]
PIECES += [
    "]",
    ";",
    "===",
    "${HOME}",
    "#egg=",
    "\\",
    "\n",
    "\0",
    ".whl",
    "os_name",
    "<",
    "'",
    "%00",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_requirements_file_is_refused_or_gives_uv_only_names_and_versions(text):
    with tempfile.TemporaryDirectory() as folder, suppress(GraftError):
        here = place(Path(folder), {"requirements.txt": text})
        for need in projects.read(here).wants("", MARKERS):
            if need.origin is None:
                assert not set(str(need)) & set("$/\\@ \n")
                assert not need.name.endswith(".whl")
            elif isinstance(need.origin, Path):
                assert need.origin.is_relative_to(folder)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"requirements.txt": "a\n--extra-index-ur x"}, "line 2: .*did you mean 'extra-index-url'"),
        ({"requirements.txt": "-r gone.txt"}, "no requirements file gone.txt"),
        ({"requirements.txt": "a=1.0"}, "'a=1.0' is not valid"),
        ({"requirements.txt": "a @ https://me:pw@example.org/a.whl"}, "credential"),
        ({"pyproject.toml": "[project]\ndependencies = 'a'"}, "project.dependencies"),
        (
            {"pyproject.toml": "[tool.poetry.dependencies]\na = 'latest'"},
            "'latest' is not a version",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, files, words):
    with pytest.raises(GraftError, match=words):
        wanted(place(tmp_path, files))


def test_files_that_include_each_other_are_read_once(tmp_path):
    files = {"requirements.txt": "a\n-r b.txt", "b.txt": "b\n-r requirements.txt"}
    assert wanted(place(tmp_path, files)) == ["a", "b"]


def test_a_link_cannot_lead_the_host_to_its_own_files(tmp_path):
    here = place(tmp_path / "repo", {"agent.py": "", "../private": "a-secret"})
    (here.folder / "requirements.txt").symlink_to(tmp_path / "private")
    with pytest.raises(GraftError, match="leads out of the repo"):
        wanted(here)


@pytest.mark.parametrize(
    "setting",
    [
        'setuptools.packages.find.where = ["lib"]',
        'setuptools.package-dir = {"" = "lib"}',
        'hatch.build.targets.wheel.packages = ["lib/bot"]',
        'pdm.build.package-dir = "lib"',
        'uv.build-backend.module-root = "lib"',
    ],
)
def test_configured_layouts(tmp_path, setting):
    here = place(tmp_path, {"pyproject.toml": f"[tool]\n{setting}", "lib/bot/__init__.py": ""})
    assert import_roots(here) == [Path("lib"), Path()]


def test_a_lock_gives_the_commit_and_the_version_for_this_python(tmp_path):
    manifest = '[project]\nname = "x"\ndependencies = ["tool"]\n[tool.uv.sources]\ntool = {git = "https://example.org/tool", branch = "next"}'
    lock = f"""package = [
{{name = "x", source = {{editable = "."}}, dependencies = [{{name = "tool"}}, {{name = "split"}}]}},
{{name = "tool", source = {{git = "https://example.org/tool?branch=next#{COMMIT}"}}}},
{{name = "split", version = "1", source = {{registry = "r"}}, resolution-markers = ["python_full_version < '3.12'"]}},
{{name = "split", version = "2", source = {{registry = "r"}}, resolution-markers = ["python_full_version >= '3.12'"]}},
{{name = "unrelated", source = {{directory = "/etc"}}}},
]"""
    here = place(tmp_path, {"pyproject.toml": manifest, "uv.lock": lock})
    found, (tool,) = locks.find(here), projects.read(here).needs
    assert found.pinned(tool).origin == Source.of("https://example.org/tool", COMMIT)
    assert list(map(str, found.versions(MARKERS).values())) == ["split==1"]
