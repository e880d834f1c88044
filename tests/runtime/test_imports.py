"""What a standby's imports let a commit see, with libraries made for the purpose."""

import json
import subprocess
import sys

import pytest

from grafthost.common import paths
from tests.support import repos

FILES = {
    "env/low.py": "import os\nseen = os.environ.get('FLAG')\nos.environ.setdefault('MODE', 'lib')",
    "env/high.py": "import low",
    "vendor/low.py": "seen = 'vendored'",
}
STANDBY = """
import json, os, sys
sys.prefix = os.path.abspath("env")
sys.path[1:1] = [sys.prefix, {sandbox!r}]
from graft_worker.imports import Imports
with (imports := Imports()).intercepted():
    imports.make_ahead(["low", "high"])
    imports.watch()
    exec({commit!r})
print(json.dumps([imports.misfit(), os.environ.get("MODE")]))
"""


def load(folder, commit):
    code = STANDBY.format(sandbox=str(paths.bundled("sandbox")), commit=commit)
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, cwd=repos.write(folder, FILES)))


def test_a_librarys_variable_appears_when_it_is_imported(tmp_path):
    commit = "assert 'MODE' not in os.environ; import low; assert os.environ['MODE']; import high"
    assert load(tmp_path, commit) == [None, "lib"]


@pytest.mark.parametrize(
    "commit",
    [
        "os.environ.setdefault('MODE', 'repo'); import low, high",
        "os.environ['FLAG'] = '1'; import low; del os.environ['FLAG']; import high",
        "sys.path.insert(0, 'vendor'); import low; sys.path.pop(0); import high",
    ],
)
def test_a_commit_that_would_load_otherwise_is_a_misfit(tmp_path, commit):
    assert load(tmp_path, commit)[0]
