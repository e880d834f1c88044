"""Which of a repo's files make up its tests."""

import re
from pathlib import PurePosixPath

_TEST_FOLDERS = {"test", "tests", "__tests__"}
_TEST_SETUP = ("conftest.py", "*pytest.ini", "*pytest.toml", "tox.ini", "setup.cfg")
_TEST_FILES = (
    "test_*.py",
    "*_test.*",
    "*_spec.rb",
    "*.test.*",
    "*.spec.[jt]s*",
    "tests.py",
    "noxfile.py",
    "[Mm]akefile",
    "[Jj]ustfile",
    *_TEST_SETUP,
)


def is_test_file(path: str) -> bool:
    file = PurePosixPath(path)
    in_folder = _TEST_FOLDERS.intersection(file.parts) or file.is_relative_to("evals")
    return bool(in_folder) or any(map(file.match, _TEST_FILES))


def is_test_setup(path: str) -> bool:
    """Even a new one of these can change how the old tests run."""
    return any(map(PurePosixPath(path).match, _TEST_SETUP))


def scripts_of(command: str) -> set[str]:
    """The files that a test command runs, as against those that it only reads."""
    found = re.findall(
        r"(?:\b(?:python[\d.]*|bash|sh|node|ruby|perl)\s+(?:-\w+\s+)*|^|[;&|]\s*)([\w-]*[./][\w./-]+)",
        command,
    )
    modules = re.findall(r"\bpython[\d.]*\s+-m\s+([\w.]+)", command)
    return {each.removeprefix("./") for each in found} | {
        f"{each.replace('.', '/')}.py" for each in modules
    }
