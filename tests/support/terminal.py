"""A command on a real terminal, with a person typing."""

import os
import pty
import select

from tests.support import forkserver


class Terminal:
    def __init__(self, graft, *arguments, **variables):
        self._ours, self._theirs = pty.openpty()
        environment = graft.environment | {"TERM": "xterm"} | variables
        streams = [self._theirs] * 3
        self.process = forkserver.Fork(forkserver.COMMAND, arguments, environment, streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(30)
        os.close(self._ours)
        os.close(self._theirs)

    def until(self, expected, then=""):
        """What was printed up to those words. Then the person types."""
        seen = b""
        while expected.encode() not in seen:
            assert select.select([self._ours], [], [], 100)[0], seen
            seen += os.read(self._ours, 1)
        os.write(self._ours, then.encode())
        return seen.decode()
