"""Graft as it is installed: its own executable, and none of the settings that speed the tests."""

import json
import subprocess

from tests.support.host import GRAFT, Graft


class Stock(Graft):
    def __init__(self, folder, program=GRAFT, **settings):
        super().__init__(folder, **settings)
        self.program = program
        self.environment["GRAFT_LIMITS"] = json.dumps(settings.get("limits", {}))
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def spawn(self, *arguments, **streams):
        command = [self.program, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, stdin=subprocess.DEVNULL, **streams)

    def cli(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = self.spawn(*arguments, **pipes)
        printed, complaints = command.communicate()
        assert command.returncode == 0, printed + complaints
        return printed
