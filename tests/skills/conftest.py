import json
import os
import subprocess
import sys

import pytest

from tests.support import repos


class AuthorsFolder:
    """A repo on the machine of someone who has installed `grafthost`."""

    def __init__(self, folder):
        self.folder = folder

    def pytest(self, *arguments, expect=0):
        plain = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-p", "grafthost.testing", *map(str, arguments)],
            cwd=self.folder,
            env=plain | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},  # Graft's own are slow to import
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout

    def probe(self, expression, *arguments):
        """The value of an expression that uses `graft_agent`."""
        test = f"import json\ndef test_it(graft_agent):\n    print(json.dumps({expression}))"
        repos.write(self.folder, {"test_probe.py": test})
        return json.loads(self.pytest("-s", "test_probe.py", *arguments).splitlines()[0])


@pytest.fixture
def author(tmp_path):
    return AuthorsFolder(tmp_path / "my répo")


def results(provider):
    """What the model was last shown of its tool calls."""
    return [each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"]
