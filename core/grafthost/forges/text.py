"""Keeps words from a repo or a model from acting on a forge.

A code block is not enough. GitLab looks for "closes #1" in the raw text, and a squash merge copies
the text into a commit message, which has no markup.
"""

import re

from grafthost.common.text import clipped

JOINER = "\u2060"  # has no width, and no forge reads a reference across it
_ACTIVE = re.compile(
    r"""
      (?<=[@\#!\[]) (?=\S)      # @name, #1, !1, [issue:1], [skip ci]
    | (?<=[a-z]-) (?=\d)        # GH-1, and an outside tracker's KEY-1
    | (?<=:) (?=//)             # an issue's URL
    | (?<=`) (?=`)              # the end of the code block
    | ^ (?=[ ]*/)               # GitLab's quick actions, such as /merge
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def short_line(text: str, limit: int) -> str:
    return clipped(_printable(" ".join(text.split())), limit)


def inert_line(text: str, limit: int) -> str:
    """For a title, where forges read references and no markup."""
    return clipped(_ACTIVE.sub(JOINER, short_line(text, limit)), limit)


def inert_block(text: str, limit: int) -> str:
    lines = clipped(text.strip(), limit).expandtabs(4).splitlines()
    inert = _ACTIVE.sub(JOINER, "\n".join(map(_printable, lines)))
    return f"```text\n{inert}\n```"


def _printable(line: str) -> str:
    return "".join(filter(str.isprintable, line))
